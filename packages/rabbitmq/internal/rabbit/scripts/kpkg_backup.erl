%% Saves one vhost, or all of them.
%%
%% A backup is a row of frames, each a 32-bit size and an Erlang term:
%%
%%   {kpkg_rabbitmq, 1}                                    the format's version
%%   {vhost, Name, Metadata}                               the frames up to the next such are this vhost's
%%   {exchange, Name, Type, Durable, AutoDelete, Internal, Arguments}
%%   {queue, Name, Kind, Durable, AutoDelete, Arguments}
%%   {binding, Exchange, Key, queue | exchange, Destination, Arguments}
%%   {messages, Queue, Messages}                           as RabbitMQ stores them
%%   {definitions, JSON}                                   the last frame: users, permissions, policies and parameters
%%
%% RabbitMQ's JSON has no internal exchanges or types of arguments, and its import skips queues that the server named.
-module(kpkg_backup).
-export([omissions/1, save/1]).
-import(kpkg_task, [refuse/2, write/1]).
-include("rabbit.hrl").

%% A frame of messages ends at either of these.
-define(FRAME_MESSAGES, 256).
-define(FRAME_BYTES, 1048576).
%% The node's lock on backups makes this file one backup's.
-define(SPOOL, "/tmp/kpkg-backup.spool").

vhosts(all) -> rabbit_vhost:list_names();
vhosts(VHost) ->
    rabbit_vhost:exists(VHost) orelse refuse("the vhost ~ts is gone, so there is nothing to save: restore it with --no-undo", [VHost]),
    [VHost].

%% Prints a line for each kind of thing that a backup would lack.
omissions(Scope) ->
    Queues = lists:flatmap(fun queues/1, vhosts(Scope)),
    ByKind = maps:groups_from_list(fun kpkg_queues:kind/1, fun kpkg_queues:name/1, Queues),
    [write(unicode:characters_to_binary([Text, ": ", some(Names), $\n]))
     || {Kind, Text} <- [{exclusive, "exclusive queues end with their connections, so the backup has neither them nor their messages"},
                         {unknown, "the backup lacks the queues of a type that a plugin adds, and their messages"},
                         {stream, "the backup has the messages of streams, but not their offsets, or those that consumers have stored"}],
        #{Kind := Names} <- [ByKind]].

some([A, B, C | Rest]) when Rest =/= [] -> io_lib:format("~ts and ~b more", [some([A, B, C]), length(Rest)]);
some(Names) -> lists:join(", ", [string:replace(Name, "\n", " ", all) || Name <- Names]).

%% A queue that failed to recover is only among the durable ones.
queues(VHost) -> rabbit_amqqueue:list(VHost) ++ rabbit_amqqueue:list_down(VHost).

save(Scope) ->
    write(frame({kpkg_rabbitmq, 1})),
    VHosts = vhosts(Scope),
    lists:foreach(fun save_vhost/1, VHosts),
    write(frame({definitions, iolist_to_binary(rabbit_json:encode(definitions(Scope, VHosts)))})).

frame(Term) ->
    Data = term_to_binary(Term),
    [<<(byte_size(Data)):32>>, Data].

save_vhost(VHost) ->
    rabbit_vhost_sup_sup:is_vhost_alive(VHost) orelse refuse("the vhost ~ts is down: see the node's log", [VHost]),
    Queues = kpkg_queues:await([Queue || Queue <- queues(VHost), lists:member(kpkg_queues:kind(Queue), [classic, quorum, stream])]),
    write(frame({vhost, VHost, vhost:get_metadata(rabbit_vhost:lookup(VHost))})),
    write(lists:map(fun frame/1, topology(VHost, Queues))),
    {Streams, Others} = lists:partition(fun(Queue) -> kpkg_queues:kind(Queue) =:= stream end, Queues),
    save_queues(Others),
    [kpkg_queues:fold(Stream, framing(Stream, fun kpkg_task:write/1)) || Stream <- Streams].

topology(VHost, Queues) ->
    Exchanges = rabbit_exchange:list(VHost),
    Saved = sets:from_list([X#exchange.name || X <- Exchanges] ++ lists:map(fun amqqueue:get_name/1, Queues), [{version, 2}]),
    [{exchange, Name, Type, Durable, AutoDelete, Internal, Arguments}
     || #exchange{name = #resource{name = Name}, type = Type, durable = Durable, auto_delete = AutoDelete,
                  internal = Internal, arguments = Arguments} <- Exchanges] ++
    [{queue, short_name(Q), kpkg_queues:kind(Q), amqqueue:is_durable(Q), amqqueue:is_auto_delete(Q), amqqueue:get_arguments(Q)}
     || Q <- Queues] ++
    [{binding, Source#resource.name, Key, Destination#resource.kind, Destination#resource.name, Arguments}
     || #binding{source = Source, key = Key, destination = Destination, args = Arguments} <- rabbit_binding:list(VHost),
        Source#resource.name =/= <<>>, sets:is_element(Source, Saved), sets:is_element(Destination, Saved)].

short_name(Queue) -> (amqqueue:get_name(Queue))#resource.name.

%% The messages go through a file, so that no queue is paused for as long as the network takes. Short queues come first.
save_queues(Queues) ->
    ByLength = [Queue || {_, Queue} <- lists:keysort(1, [{catch rabbit_amqqueue:info(Q, [messages]), Q} || Q <- Queues])],
    ok = file:write_file(?SPOOL, <<>>),
    try
        kpkg_queues:while_paused(ByLength, fun(Queue) -> kpkg_queues:fold(Queue, framing(Queue, fun spool/1)) end),
        {ok, File} = file:open(?SPOOL, [read, raw, binary]),
        copy(File)
    after
        file:delete(?SPOOL)
    end.

%% The file is closed after each frame, so that a failure leaves none open in a queue's process.
spool(Data) -> ok = file:write_file(?SPOOL, Data, [append, raw]).

copy(File) ->
    case file:read(File, ?FRAME_BYTES) of
        {ok, Data} -> write(Data), copy(File);
        eof -> file:close(File)
    end.

%% Returns the functions of a fold that writes a queue's messages as frames.
framing(Queue, Write) ->
    Empty = {[], 0, 0},
    Flush = fun
        ({[], _, _}) -> Empty;
        ({Messages, _, _}) -> Write(frame({messages, short_name(Queue), lists:reverse(Messages)})), Empty
    end,
    Add = fun(Message, {Messages, Count, Bytes}) ->
        case {[Message | Messages], Count + 1, Bytes + erlang:external_size(Message)} of
            {_, NewCount, NewBytes} = Batch when NewCount < ?FRAME_MESSAGES, NewBytes < ?FRAME_BYTES -> Batch;
            Full -> Flush(Full)
        end
    end,
    {Empty, Add, Flush}.

%% The administrator's login is always the Secret's, and a stand-in's lasts only for a rotation.
definitions(Scope, VHosts) ->
    All = rabbit_json:decode(rabbit_json:encode(rabbit_definitions:all_definitions())),
    IsSaved = fun(#{<<"vhost">> := VHost} = Item) ->
        lists:member(VHost, VHosts) andalso not kpkg_accounts:is_stand_in(maps:get(<<"user">>, Item, <<>>))
    end,
    OfVHosts = maps:map(fun(_, Items) -> lists:filter(IsSaved, Items) end,
                        maps:with([<<"permissions">>, <<"topic_permissions">>, <<"policies">>, <<"parameters">>], All)),
    Users = [User || #{<<"name">> := Name} = User <- maps:get(<<"users">>, All),
                     Name =/= kpkg_accounts:admin(), not kpkg_accounts:is_stand_in(Name)],
    Globals = [Parameter || #{<<"name">> := Name} = Parameter <- maps:get(<<"global_parameters">>, All), Name =/= <<"internal_cluster_id">>],
    case Scope of
        all -> OfVHosts#{<<"users">> => Users, <<"global_parameters">> => Globals};
        _ -> OfVHosts
    end.
