%% What an upgrade does in the old node and in the new one.
-module(kpkg_upgrade).
-export([inspect/0, prepare/0, verify/0]).
-import(kpkg_task, [refuse/2, must/1]).

%% The two nodes' containers share this folder.
-define(TALLIES, "/tmp/kpkg-tallies").

%% Refuses what RabbitMQ 4.2 can't boot on, and what a restart would lose.
inspect() ->
    Khepri = ["the experimental feature flag khepri_db is enabled, whose 3.13 data no later RabbitMQ reads: "
              "run `kpkg backup`, and restore that into a new 4.2" || rabbit_feature_flags:is_enabled(khepri_db)],
    Mirroring = mirroring("clear_policy", rabbit_policy:list()) ++ mirroring("clear_operator_policy", rabbit_policy:list_op()),
    Overfull = [[kpkg_queues:name(Queue), " has more messages than its limit, and a restart would drop the oldest: let its consumers catch up"]
                || Queue <- rabbit_amqqueue:list(), kpkg_queues:kind(Queue) =:= classic, is_overfull(Queue)],
    case Khepri ++ Mirroring ++ Overfull of
        [] -> ok;
        Obstacles -> refuse("~ts", [lists:join($\n, Obstacles)])
    end.

mirroring(Command, Policies) ->
    [io_lib:format("the policy ~ts in the vhost ~ts mirrors classic queues, which RabbitMQ 4 has removed: take out its ha- keys, or run rabbitmqctl ~s",
                   [Name, VHost, Command])
     || #{name := Name, vhost := VHost, definition := Definition} <- lists:map(fun maps:from_list/1, Policies),
        is_map_key(<<"ha-mode">>, rabbit_data_coercion:to_map(Definition))].

%% A classic queue that starts applies its limit before it learns that it is to reject publishes, and not to drop messages.
is_overfull(Queue) ->
    Rejects = lists:member(setting(<<"overflow">>, Queue), [<<"reject-publish">>, <<"reject-publish-dlx">>]),
    Exceeds = fun({Item, Name}) ->
        Limit = rabbit_queue_type_util:args_policy_lookup(Name, fun erlang:min/2, Queue),
        is_integer(Limit) andalso proplists:get_value(Item, rabbit_amqqueue:info(Queue, [Item])) > Limit
    end,
    Rejects andalso lists:any(Exceeds, [{messages, <<"max-length">>}, {message_bytes, <<"max-length-bytes">>}]).

prepare() ->
    inspect(),
    enable_stable_flags(),
    ok = file:write_file(?TALLIES, term_to_binary(tallies())).

verify() ->
    enable_stable_flags(),
    {ok, Saved} = file:read_file(?TALLIES),
    Now = tallies(),
    maps:foreach(fun(Name, Before) ->
        case Now of
            #{Name := After} when After >= Before -> ok;
            #{Name := After} -> refuse("~ts had ~b messages before the upgrade, and has ~b after it", [Name, Before, After]);
            _ -> refuse("~ts is gone after the upgrade", [Name])
        end
    end, binary_to_term(Saved)).

%% khepri_db is stable in 4.2, but moves all metadata to another store, which no upgrade so far needs.
enable_stable_flags() ->
    Flags = maps:keys(rabbit_feature_flags:list(disabled, stable)),
    [must(rabbit_feature_flags:enable(Flag)) || Flag <- Flags, Flag =/= khepri_db].

%% For each queue that must outlast the upgrade, how many of its messages must. Others may expire meanwhile.
tallies() ->
    [refuse("the vhost ~ts did not start", [VHost]) || VHost <- rabbit_vhost:list_names(), not rabbit_vhost_sup_sup:is_vhost_alive(VHost)],
    Lasting = [Queue || Queue <- rabbit_amqqueue:list_durable(), lists:member(kpkg_queues:kind(Queue), [classic, quorum, stream]),
                        not has_setting(<<"expires">>, Queue)],
    maps:from_list([{kpkg_queues:name(Queue), tally(Queue)} || Queue <- kpkg_queues:await(Lasting)]).

tally(Queue) ->
    case {kpkg_queues:kind(Queue), has_setting(<<"message-ttl">>, Queue)} of
        {stream, _} -> kpkg_queues:last_chunk(Queue) + 1;
        {_, true} -> 0;
        {_, false} -> kpkg_queues:fold(Queue, {0, fun count_lasting/2, fun(Count) -> Count end})
    end.

count_lasting(Message, Count) ->
    case mc:ttl(Message) of
        undefined -> Count + 1;
        _ -> Count
    end.

has_setting(Name, Queue) -> setting(Name, Queue) =/= undefined.

%% A queue's own argument, or else its policy's.
setting(Name, Queue) -> rabbit_queue_type_util:args_policy_lookup(Name, fun(_Policy, Argument) -> Argument end, Queue).
