%% Reads the messages of queues without delivering them.
%%
%% No API does that: to get and requeue a message would hide it from consumers, miss those that they hold,
%% and use up its delivery limit. So classic and quorum queues are read inside their own processes. That
%% leans on the layout of their state, and so each result is checked against the queue's own count.
-module(kpkg_queues).
-export([kind/1, name/1, await/1, while_paused/2, fold/2, last_chunk/1]).
-import(kpkg_task, [refuse/2]).

%% How many entries of a quorum queue's log are in memory at once.
-define(LOG_BATCH, 32).

kind(Queue) ->
    case {amqqueue:get_exclusive_owner(Queue), amqqueue:get_type(Queue)} of
        {Owner, _} when is_pid(Owner) -> exclusive;
        {_, rabbit_classic_queue} -> classic;
        {_, rabbit_quorum_queue} -> quorum;
        {_, rabbit_stream_queue} -> stream;
        _ -> unknown
    end.

name(Queue) -> rabbit_misc:rs(amqqueue:get_name(Queue)).

%% Waits for queues to recover, and returns those that still exist, as they are now.
await(Queues) ->
    [kpkg_task:await(name(Queue), fun() -> is_up_or_deleted(Queue) end) || Queue <- Queues],
    lists:flatmap(fun look_up/1, Queues).

look_up(Queue) -> [Current || {ok, Current} <- [rabbit_amqqueue:lookup(amqqueue:get_name(Queue))]].

%% Until it has recovered, a queue is only among the durable ones. For a stream, that lasts past the node's boot.
is_up_or_deleted(Queue) ->
    case look_up(Queue) of
        [Current] -> is_up(Current);
        [] -> rabbit_amqqueue:lookup_durable_queue(amqqueue:get_name(Queue)) =:= {error, not_found}
    end.

is_up(Queue) ->
    case kind(Queue) of
        quorum -> element(1, ra:consistent_query(amqqueue:get_pid(Queue), {erlang, is_tuple, []}, 5000)) =:= ok;
        classic -> is_process_alive(amqqueue:get_pid(Queue));
        stream -> is_integer(last_chunk(Queue))
    end.

%% Pauses all the classic and quorum queues, and then calls Fun for each and lets it go on. A paused queue confirms
%% nothing, so a message that a client is moving between two of them is seen in at least one.
while_paused(Queues, Fun) ->
    try
        Paused = lists:filter(fun pause/1, Queues),
        [begin Fun(Queue), resume(Queue) end || Queue <- Paused]
    after
        lists:foreach(fun resume/1, Queues)
    end.

pause(Queue) ->
    try sys:suspend(amqqueue:get_pid(Queue), infinity) of
        ok -> true
    catch
        exit:_ ->
            [refuse("~ts is restarting: try again", [name(Queue)]) || _ <- await([Queue])],
            false
    end.

resume(Queue) -> catch sys:resume(amqqueue:get_pid(Queue), infinity).

%% Folds over a queue's messages in order, those that await an acknowledgement too. Start is the first
%% accumulator, and Finish gets the last. Fun and Finish may run in the queue's process.
fold(Queue, Funs) -> fold(Queue, Funs, kind(Queue)).

fold(Queue, {Start, Fun, Finish}, Kind) when Kind =:= classic; Kind =:= quorum ->
    Caller = self(),
    Tag = make_ref(),
    sys:replace_state(amqqueue:get_pid(Queue), fun(State) ->
        {Total, {Count, Acc}, NewState} = fold_state(Kind, guarded(Fun), {0, {ok, Start}}, State),
        Caller ! {Tag, Total, Count, attempt(Finish, Acc)},
        NewState
    end, infinity),
    receive
        {Tag, _, _, {failed, Reason}} -> refuse("~ts could not be read: ~0P", [name(Queue), Reason, 10]);
        {Tag, Total, Total, {ok, Result}} -> Result;
        {Tag, Total, Count, _} -> refuse("~ts has ~b messages, but ~b were read", [name(Queue), Total, Count])
    end;
fold(Queue, {Start, Fun, Finish}, stream) ->
    Last = last_chunk(Queue),
    {ok, Log} = osiris:init_reader(amqqueue:get_pid(Queue), first, {{?MODULE, self()}, []}),
    Finish(fold_stream(Fun, Start, Log, Last)).

%% Reading opens and closes files, so the queue must get its new state whatever the caller's function does.
guarded(Fun) -> fun(Message, {Count, Acc}) -> {Count + 1, attempt(fun(Value) -> Fun(Message, Value) end, Acc)} end.

attempt(Fun, {ok, Value}) ->
    try {ok, Fun(Value)} catch _:Reason -> {failed, Reason} end;
attempt(_, Failed) ->
    Failed.

fold_state(classic, Fun, Acc0, Server) ->
    State = field(q, Server),
    rabbit_priority_queue = element(5, State),
    Backing0 = element(6, State),
    {Acc, Backing} = fold_priorities(Fun, Acc0, Backing0),
    Fields = lists:keyreplace(q, 1, tuple_to_list(Server), setelement(6, State, Backing)),
    {rabbit_priority_queue:depth(Backing0), Acc, list_to_tuple(Fields)};
fold_state(quorum, Fun, Acc0, {Role, Data}) ->
    #{machine_state := Machine} = Server0 = element(3, Data),
    {Acc, Server} = fold_log(Fun, Acc0, live_indexes(Machine), Server0),
    {rabbit_fifo:query_messages_total(Machine), Acc, {Role, setelement(3, Data, Server)}}.

fold_priorities(Fun, Acc0, {passthrough, Module, Store0}) ->
    {Store, Acc} = fold_store(Fun, Acc0, Store0),
    {Acc, {passthrough, Module, Store}};
fold_priorities(Fun, Acc0, {state, Module, Stores0, Highest}) ->
    {Stores, Acc} = lists:mapfoldl(fun({Priority, Store0}, Acc1) ->
        {Store, Acc2} = fold_store(Fun, Acc1, Store0),
        {{Priority, Store}, Acc2}
    end, Acc0, Stores0),
    {Acc, {state, Module, Stores, Highest}}.

%% RabbitMQ's own fold gives the unacknowledged messages in no order.
fold_store(Fun, Acc0, Store0) ->
    Unacked = lists:sort([Seq || Field <- tuple_to_list(Store0), is_map(Field),
                                 {Seq, Status} <- maps:to_list(Field), element(1, Status) =:= msg_status]),
    {Acc1, Store1} = rabbit_variable_queue:ackfold(fun(Message, _, Acc) -> Fun(Message, Acc) end, Acc0, Store0, Unacked),
    {Acc2, Store2} = rabbit_variable_queue:fold(fun
        (_, _, _IsUnacked = true, Acc) -> {cont, Acc};
        (Message, _, false, Acc) -> {cont, Fun(Message, Acc)}
    end, Acc1, Store1),
    {Store2, Acc2}.

%% The places in the Raft log of the messages that are ready, delivered or returned, or still to be dead-lettered.
live_indexes(Machine) ->
    Ready = [Index || [Index | _] <- to_list(element(3, Machine))],
    lists:usort(Ready ++ indexed(Machine) ++ indexed(field(rabbit_fifo_dlx, Machine))).

to_list({rabbit_fifo_q, {HighIn, HighOut}, {NormalIn, NormalOut}, _, _}) -> HighIn ++ HighOut ++ NormalIn ++ NormalOut;
to_list(Messages) -> lqueue:to_list(Messages).

indexed(Record) -> maps:keys(element(2, field(rabbit_fifo_index, Record))).

field(Tag, Record) -> lists:keyfind(Tag, 1, tuple_to_list(Record)).

fold_log(_, Acc, [], Server) ->
    {Acc, Server};
fold_log(Fun, Acc, Indexes, Server0) ->
    Batch = lists:sublist(Indexes, ?LOG_BATCH),
    {ok, Commands, Server} = ra_server:log_read(Batch, Server0),
    Messages = lists:map(fun message_of/1, Commands),
    fold_log(Fun, lists:foldl(Fun, Acc, Messages), lists:nthtail(length(Batch), Indexes), Server).

message_of({enqueue, _, _, Message}) -> Message;
message_of({e, _, Message, _}) -> Message;
message_of({requeue, _, _, _, _, Message}) -> Message.

%% The offset at which a stream's newest chunk starts, or -1.
last_chunk(Queue) -> maps:get(committed_chunk_id, osiris:get_stats(amqqueue:get_pid(Queue))).

fold_stream(Fun, Acc, Log0, Last) ->
    case osiris_log:next_offset(Log0) =< Last andalso osiris_log:read_chunk_parsed(Log0) of
        false -> osiris_log:close(Log0), Acc;
        {end_of_stream, Log} -> osiris_log:close(Log), Acc;
        {Records, Log} when is_list(Records) -> fold_stream(Fun, lists:foldl(Fun, Acc, [Entry || {_, Entry} <- Records]), Log, Last)
    end.
