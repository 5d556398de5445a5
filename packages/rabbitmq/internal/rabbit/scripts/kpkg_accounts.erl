%% Users and vhosts. A dependent's user and vhost have the same name, and the tag kpkg.
-module(kpkg_accounts).
-export([check/1, bind/2, remake/2, purge/1, add_stand_in/2, set_password/2, retire_stand_in/2]).
-export([admin/0, is_stand_in/1, put_user/3, add_vhost/2, delete_vhost/1, grant/2]).
-import(kpkg_task, [refuse/2, must/1, actor/0]).

-define(USERS, rabbit_auth_backend_internal).
-define(STAND_IN, ".stand-in").

admin() -> <<"admin">>.

stand_in(User) -> <<User/binary, ?STAND_IN>>.

is_stand_in(User) -> binary:longest_common_suffix([User, <<?STAND_IN>>]) =:= length(?STAND_IN).

check(Password) ->
    {ok, Login} = amqp_uri:parse(<<"amqp://admin:", (uri_string:quote(Password))/binary, "@127.0.0.1/%2F">>),
    case amqp_connection:start(Login) of
        {ok, Connection} ->
            {ok, _} = amqp_connection:open_channel(Connection),
            amqp_connection:close(Connection);
        {error, Reason} ->
            refuse("admin can't log in with the generated password: ~0p", [Reason])
    end,
    [refuse("the vhost ~ts is down: see the node's log", [VHost])
     || VHost <- rabbit_vhost:list_names(), not rabbit_vhost_sup_sup:is_vhost_alive(VHost)],
    [refuse("the node is short of ~s, and blocks publishers", [Resource])
     || {{resource_limit, Resource, _}, _} <- rabbit_alarm:get_alarms()].

%% The tags of the user and of the vhost, for those of the two that exist.
tags(Name) ->
    [internal_user:get_tags(User) || {ok, User} <- [?USERS:lookup_user(Name)]] ++
        [vhost:get_tags(rabbit_vhost:lookup(Name)) || rabbit_vhost:exists(Name)].

is_ours(Name) -> lists:member(kpkg, lists:append(tags(Name))).

bind(Name, Password) ->
    case tags(Name) =:= [] orelse is_ours(Name) of
        true -> remake(Name, Password);
        false -> refuse("a user or vhost named ~ts exists, and kpkg didn't make it: install the dependent under another --name", [Name])
    end.

remake(Name, Password) ->
    put_user(Name, Password, [kpkg]),
    add_vhost(Name, #{description => <<>>, tags => [kpkg]}),
    grant(Name, Name),
    grant(admin(), Name).

%% Leaves alone what kpkg didn't make.
purge(Name) ->
    case is_ours(Name) of
        true ->
            must(delete_vhost(Name)),
            lists:foreach(fun delete_user/1, [stand_in(Name), Name]);
        false ->
            ok
    end.

add_stand_in(Name, Password) ->
    {ok, User} = must(?USERS:lookup_user(Name)),
    StandIn = stand_in(Name),
    put_user(StandIn, Password, internal_user:get_tags(User)),
    [must(?USERS:set_permissions(StandIn, VHost, Configure, Write, Read, actor()))
     || #{vhost := VHost, configure := Configure, write := Write, read := Read} <- as_maps(?USERS:list_user_permissions(Name))],
    [must(?USERS:set_topic_permissions(StandIn, VHost, Exchange, Write, Read, actor()))
     || #{vhost := VHost, exchange := Exchange, write := Write, read := Read} <- as_maps(?USERS:list_user_topic_permissions(Name))].

as_maps(Rows) -> lists:map(fun maps:from_list/1, Rows).

set_password(Name, Password) -> must(?USERS:change_password(Name, Password, actor())).

%% Sets the password again, as a node that started meanwhile took the administrator's from the Secret.
retire_stand_in(Name, Password) ->
    set_password(Name, Password),
    delete_user(stand_in(Name)).

%% A user that exists keeps its tags.
put_user(Name, Password, Tags) ->
    case ?USERS:exists(Name) of
        true -> set_password(Name, Password);
        false -> must(?USERS:add_user(Name, Password, actor(), Tags))
    end.

delete_user(Name) -> [must(?USERS:delete_user(Name, actor())) || ?USERS:exists(Name)].

add_vhost(Name, Metadata) ->
    [must(rabbit_vhost:add(Name, Metadata, actor())) || not rabbit_vhost:exists(Name)],
    kpkg_task:await(["the vhost ", Name], fun() -> rabbit_vhost_sup_sup:is_vhost_alive(Name) end).

%% Returns RabbitMQ's answer, or false if there is no such vhost. RabbitMQ passes over streams
%% that are still recovering, and they would come back in the next vhost of that name.
delete_vhost(Name) ->
    [must(rabbit_amqqueue:delete(Queue, false, false, actor())) || Queue <- rabbit_amqqueue:list_down(Name), kpkg_queues:kind(Queue) =:= stream],
    rabbit_vhost:exists(Name) andalso rabbit_vhost:delete(Name, actor()).

%% Gives all rights to a user that has none in the vhost.
grant(User, VHost) ->
    [must(?USERS:set_permissions(User, VHost, <<".*">>, <<".*">>, <<".*">>, actor()))
     || ?USERS:list_user_vhost_permissions(User, VHost) =:= []].
