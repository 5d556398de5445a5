%% Replaces one vhost, or all that the node has, with what kpkg_backup saved.
%%
%% Permissions come last, so no client sees a vhost that is partly loaded. So do policies, whose limits could refuse messages.
-module(kpkg_restore).
-export([load/1]).
-import(kpkg_task, [refuse/2, must/1, actor/0]).
-include("rabbit.hrl").

-define(USERS, rabbit_auth_backend_internal).
-define(CONFIRM_TIMEOUT, 120000).

%% vhost is the one being loaded, and saved_as its name in the backup. clients is RabbitMQ's state of a publisher.
%% limited holds the queues that get their real arguments only at the end.
-record(load, {scope, vhost, saved_as, clients, limited = []}).

load(Scope) ->
    case read_frame() of
        {kpkg_rabbitmq, 1} -> ok;
        _ -> refuse("the backup has a format that this release of the package doesn't know: upgrade the package", [])
    end,
    clear(Scope),
    load_frames(read_frame(), #load{scope = Scope, clients = rabbit_queue_type:init()}).

read_frame() ->
    <<Size:32>> = kpkg_task:read(4),
    binary_to_term(kpkg_task:read(Size)).

clear(all) ->
    lists:foreach(fun clear/1, rabbit_vhost:list_names()),
    Users = [proplists:get_value(user, User) || User <- ?USERS:list_users()],
    [must(?USERS:delete_user(User, actor())) || User <- Users, User =/= kpkg_accounts:admin()],
    Globals = [proplists:get_value(name, Parameter) || Parameter <- rabbit_runtime_parameters:list_global()],
    [must(rabbit_runtime_parameters:clear_global(Name, actor())) || Name <- Globals, Name =/= internal_cluster_id];
clear(VHost) ->
    case kpkg_accounts:delete_vhost(VHost) of
        {error, protected_from_deletion} -> must(rabbit_vhost:delete_ignoring_protection(VHost, actor()));
        Result -> must(Result)
    end.

load_frames({definitions, JSON}, Load) ->
    lists:foreach(fun set_arguments/1, Load#load.limited),
    finish(rabbit_json:decode(JSON), Load);
load_frames(Frame, Load0) ->
    Load = load_frame(Frame, Load0),
    load_frames(read_frame(), Load).

load_frame({vhost, SavedAs, Metadata}, #load{scope = Scope} = Load) ->
    VHost = case Scope of all -> SavedAs; _ -> Scope end,
    kpkg_accounts:add_vhost(VHost, Metadata),
    Load#load{vhost = VHost, saved_as = SavedAs};
load_frame({exchange, Name, Type, Durable, AutoDelete, Internal, Arguments}, Load) ->
    case rabbit_registry:lookup_module(exchange, Type) of
        {ok, _} -> must(rabbit_exchange:declare(resource(exchange, Name, Load), Type, Durable, AutoDelete, Internal, Arguments, actor()));
        {error, _} -> refuse("the exchange ~ts has the type ~ts: add its plugin to the setting plugins", [Name, Type])
    end,
    Load;
load_frame({queue, Name, Kind, Durable, AutoDelete, Arguments}, #load{vhost = VHost} = Load) ->
    Typed = with_type(atom_to_binary(Kind), Arguments, VHost),
    Unlimited = without_limits(Typed),
    Resource = resource(queue, Name, Load),
    {new, _} = must(rabbit_amqqueue:declare(Resource, Durable, AutoDelete, Unlimited, none, actor())),
    Load#load{limited = [{Resource, Typed} || Unlimited =/= Typed] ++ Load#load.limited};
load_frame({binding, Exchange, Key, Kind, Destination, Arguments}, Load) ->
    Binding = #binding{source = resource(exchange, Exchange, Load), key = Key, destination = resource(Kind, Destination, Load), args = Arguments},
    must(rabbit_binding:add(Binding, actor())),
    Load;
load_frame({messages, Name, Messages}, #load{clients = Clients} = Load) ->
    [refuse("the volume is nearly full: raise the setting storage", []) || {{resource_limit, disk, _}, _} <- rabbit_alarm:get_alarms()],
    {ok, Queue} = must(rabbit_amqqueue:lookup(resource(queue, Name, Load))),
    case kpkg_queues:kind(Queue) of
        stream -> append(Queue, Messages), Load;
        _ -> Load#load{clients = enqueue(Queue, Messages, Clients)}
    end.

resource(Kind, Name, #load{vhost = VHost}) -> rabbit_misc:r(VHost, Kind, Name).

%% A queue that names no type would get the vhost's default, which may have changed since it was declared.
with_type(Type, Arguments, VHost) ->
    IsDefault = rabbit_queue_type:discover(Type) =:= rabbit_queue_type:discover(rabbit_vhost:default_queue_type(VHost)),
    case IsDefault orelse lists:keymember(<<"x-queue-type">>, 1, Arguments) of
        true -> Arguments;
        false -> rabbit_misc:set_table_value(Arguments, <<"x-queue-type">>, longstr, Type)
    end.

%% A queue's limit leaves out the messages that consumers hold, so one that rejects publishes may have more than it takes.
without_limits(Arguments) ->
    case rabbit_misc:table_lookup(Arguments, <<"x-overflow">>) of
        {_, <<"reject-publish", _/binary>>} -> lists:keydelete(<<"x-max-length">>, 1, lists:keydelete(<<"x-max-length-bytes">>, 1, Arguments));
        _ -> Arguments
    end.

set_arguments({Name, Arguments}) ->
    must(rabbit_amqqueue:update(Name, fun(Queue) -> amqqueue:set_arguments(Queue, Arguments) end)),
    [must(rabbit_queue_type:policy_changed(Queue)) || {ok, Queue} <- [rabbit_amqqueue:lookup(Name)]].

%% Hands messages straight to a queue, so that they keep their exchange and routing key, and waits for its confirms.
enqueue(Queue, Messages, Clients0) ->
    {Unconfirmed, Clients} = lists:foldl(fun(Message, {Pending, Clients1}) ->
        Id = erlang:unique_integer([positive, monotonic]),
        {ok, Clients2, Actions} = must(rabbit_queue_type:deliver([Queue], Message, #{correlation => Id}, Clients1)),
        {settle(Queue, Actions, [Id | Pending]), Clients2}
    end, {[], Clients0}, Messages),
    await_confirms(Queue, Unconfirmed, Clients).

await_confirms(_, [], Clients) ->
    Clients;
await_confirms(Queue, Unconfirmed, Clients0) ->
    Name = amqqueue:get_name(Queue),
    receive
        {'$gen_cast', {queue_event, Name, Event}} ->
            {ok, Clients, Actions} = must(rabbit_queue_type:handle_event(Name, Event, Clients0)),
            await_confirms(Queue, settle(Queue, Actions, Unconfirmed), Clients)
    after ?CONFIRM_TIMEOUT ->
        refuse("~ts doesn't confirm its messages: see the node's log", [kpkg_queues:name(Queue)])
    end.

settle(Queue, Actions, Unconfirmed) ->
    [refuse("~ts refuses some of its messages", [kpkg_queues:name(Queue)]) || Action <- Actions, element(1, Action) =:= rejected],
    Unconfirmed -- lists:append([Ids || {settled, _, Ids} <- Actions]).

append(Stream, Entries) ->
    [Current] = kpkg_queues:await([Stream]),
    [osiris:write(amqqueue:get_pid(Current), undefined, Id, with_filter(Entry)) || {Id, Entry} <- lists:enumerate(Entries)],
    await_written(Stream, length(Entries)).

await_written(_, 0) ->
    ok;
await_written(Stream, Count) ->
    Name = amqqueue:get_name(Stream),
    receive
        {'$gen_cast', {queue_event, Name, {osiris_written, _, _, Ids}}} -> await_written(Stream, Count - length(Ids))
    after ?CONFIRM_TIMEOUT ->
        refuse("~ts doesn't confirm its messages: see the node's log", [kpkg_queues:name(Stream)])
    end.

%% A stream keeps filter values beside its entries. One that came over AMQP is also in the entry's annotations.
with_filter(Entry) ->
    try
        [Value] = [Value || {'v1_0.message_annotations', Annotations} <- amqp10_framing:decode_bin(Entry),
                            {{symbol, <<"x-stream-filter-value">>}, {utf8, Value}} <- Annotations],
        {Value, Entry}
    catch
        _:_ -> Entry
    end.

finish(Definitions, #load{scope = all}) ->
    import(Definitions),
    kpkg_accounts:add_vhost(<<"/">>, #{description => <<>>, tags => []}),
    kpkg_accounts:grant(kpkg_accounts:admin(), <<"/">>);
finish(Definitions, #load{scope = VHost, saved_as = SavedAs}) ->
    import(maps:map(fun(_, Items) -> lists:flatmap(fun(Item) -> rehome(Item, SavedAs, VHost) end, Items) end, Definitions)),
    kpkg_accounts:grant(VHost, VHost),
    kpkg_accounts:grant(kpkg_accounts:admin(), VHost).

%% A vhost's backup has no users, so it gives permissions only to those that exist.
rehome(#{<<"user">> := SavedAs} = Item, SavedAs, VHost) -> [Item#{<<"vhost">> := VHost, <<"user">> := VHost}];
rehome(#{<<"user">> := User} = Item, _, VHost) -> [Item#{<<"vhost">> := VHost} || ?USERS:exists(User)];
rehome(Item, _, VHost) -> [Item#{<<"vhost">> := VHost}].

import(Definitions) -> must(rabbit_definitions:import_raw(iolist_to_binary(rabbit_json:encode(Definitions)))).
