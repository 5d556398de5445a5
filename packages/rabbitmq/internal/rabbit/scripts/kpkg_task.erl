%% Runs one task inside the RabbitMQ node, and lends it the command's stdin and stdout.
-module(kpkg_task).
-export([main/0, work/2]).
-export([read/1, read_line/0, write/1, refuse/2, must/1, await/2, actor/0]).

-define(NODE, rabbit@localhost).
-define(MODULES, [kpkg_task, kpkg_accounts, kpkg_queues, kpkg_backup, kpkg_restore, kpkg_upgrade]).

task([<<"check">>]) -> kpkg_accounts:check(read_line());
task([<<"bind">>, Name]) -> kpkg_accounts:bind(Name, read_line());
task([<<"remake">>, Name]) -> kpkg_accounts:remake(Name, read_line());
task([<<"purge">>, Name]) -> kpkg_accounts:purge(Name);
task([<<"add-stand-in">>, User]) -> kpkg_accounts:add_stand_in(User, read_line());
task([<<"set-password">>, User]) -> kpkg_accounts:set_password(User, read_line());
task([<<"retire-stand-in">>, User]) -> kpkg_accounts:retire_stand_in(User, read_line());
task([<<"omissions">> | VHost]) -> kpkg_backup:omissions(scope(VHost));
task([<<"save">> | VHost]) -> alone(fun() -> kpkg_backup:save(scope(VHost)) end);
task([<<"load">>]) -> alone(fun() -> kpkg_restore:load(all) end);
task([<<"load">>, Name]) -> alone(fun() -> kpkg_accounts:put_user(Name, read_line(), [kpkg]), kpkg_restore:load(Name) end);
task([<<"inspect">>]) -> kpkg_upgrade:inspect();
task([<<"prepare">>]) -> kpkg_upgrade:prepare();
task([<<"verify">>]) -> kpkg_upgrade:verify().

scope([]) -> all;
scope([VHost]) -> VHost.

%% A task that was cut short may not have noticed yet.
alone(Fun) -> global:trans({?MODULE, self()}, Fun, [node()]).

%%% In the command's own VM.

main() ->
    Args = [unicode:characters_to_binary(Arg) || Arg <- init:get_plain_arguments()],
    case outcome(fun() -> command(Args) end) of
        ok ->
            halt(0);
        {failed, Text} ->
            port_command(open_port({fd, 2, 2}, [out]), [unicode:characters_to_binary(Text), $\n]),
            halt(1)
    end.

command(Args) ->
    await("the node", fun() -> net_kernel:connect_node(?NODE) end),
    await_boot(),
    lists:foreach(fun send_module/1, ?MODULES),
    {ok, In} = file:open("/dev/stdin", [read, raw, binary, read_ahead]),
    {_, Worker} = spawn_monitor(?NODE, ?MODULE, work, [self(), Args]),
    serve(Worker, In, open_port({fd, 1, 1}, [out, binary])).

%% Recovering the queues takes as long as they are large.
await_boot() ->
    case erpc:call(?NODE, rabbit, is_running, []) of
        true -> ok;
        false -> timer:sleep(250), await_boot()
    end.

send_module(Module) ->
    {Module, Code, File} = code:get_object_code(Module),
    Checksum = Module:module_info(md5),
    case rpc:call(?NODE, Module, module_info, [md5]) of
        Checksum -> ok;
        _ -> {module, Module} = erpc:call(?NODE, code, load_binary, [Module, File, Code])
    end.

serve(Worker, In, Out) ->
    receive
        {'DOWN', Worker, _, _, {outcome, ok}} ->
            ok;
        {'DOWN', Worker, _, _, {outcome, {failed, Text}}} ->
            refuse("~ts", [Text]);
        {'DOWN', Worker, _, _, Reason} ->
            refuse("the node stopped during the task: ~0P", [Reason, 10]);
        {request, From, Tag, Request} ->
            From ! {Tag, answer(Request, In, Out)},
            serve(Worker, In, Out)
    end.

answer({read, Size}, In, _) -> file:read(In, Size);
answer(read_line, In, _) -> file:read_line(In);
answer({write, Data}, _, Out) -> port_command(Out, Data).

%% The text has no function's arguments, which may be passwords or messages.
outcome(Fun) ->
    try Fun() of
        _ -> ok
    catch
        throw:{refused, Text} ->
            {failed, Text};
        _:Reason:Stack ->
            Places = [{Module, Function, proplists:get_value(line, Place)} || {Module, Function, _, Place} <- Stack],
            {failed, io_lib:format("the task failed: ~0P in ~0P", [Reason, 20, Places, 10])}
    end.

%%% In the node. The worker is not linked to the command, so that it always cleans up after itself.

work(Command, Args) ->
    put(?MODULE, Command),
    group_leader(whereis(user), self()),
    exit({outcome, outcome(fun() -> task(Args) end)}).

request(Request) ->
    Command = get(?MODULE),
    Tag = monitor(process, Command),
    Command ! {request, self(), Tag, Request},
    receive
        {Tag, Answer} -> demonitor(Tag, [flush]), Answer;
        {'DOWN', Tag, _, _, _} -> refuse("the command is gone", [])
    end.

read(Size) ->
    case request({read, Size}) of
        {ok, Data} when byte_size(Data) =:= Size -> Data;
        _ -> refuse("the input ends early", [])
    end.

read_line() ->
    {ok, Line} = request(read_line),
    [Text, <<>>] = binary:split(Line, <<"\n">>),
    Text.

write(Data) -> true = request({write, Data}).

%% Ends the task with a message for the user.
refuse(Format, Args) -> throw({refused, io_lib:format(Format, Args)}).

%% RabbitMQ's functions tell of success in many ways, which differ between the series.
must({error, Reason}) -> refuse("RabbitMQ answered: ~0P", [Reason, 30]);
must({error_string, Text}) -> refuse("RabbitMQ answered: ~ts", [Text]);
must({'EXIT', Reason}) -> must({error, Reason});
must({protocol_error, _, Format, Args}) -> refuse("RabbitMQ answered: " ++ Format, Args);
must(Success) -> Success.

%% Waits up to five minutes for a function to return true.
await(What, Fun) -> await(What, Fun, erlang:monotonic_time(second) + 300).

await(What, Fun, Deadline) ->
    case {catch Fun(), erlang:monotonic_time(second) < Deadline} of
        {true, _} -> ok;
        {_, true} -> timer:sleep(200), await(What, Fun, Deadline);
        {_, false} -> refuse("~ts doesn't answer: see the node's log", [What])
    end.

%% The user that RabbitMQ's events and logs name.
actor() -> <<"kpkg">>.
