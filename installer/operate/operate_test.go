package operate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

func wantPods(t *testing.T, app *App, want ...string) {
	t.Helper()
	pods, err := app.Pods(t.Context())
	must(t, err)
	var got []string
	for _, pod := range pods {
		got = append(got, pod.Name+" of "+pod.Workload().String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the pods are %q, not %q", got, want)
	}
}

func TestPodsAreFoundByOwnership(t *testing.T) {
	s := newSite(t)
	web := s.own("apps/v1 Deployment test/shop", "")
	s.child(s.put("apps/v1 ReplicaSet test/shop-1", "", shopKey, web), "v1 Pod test/a", "")
	database := s.own("example.com/v1 Database test/db", "")
	s.child(s.child(database, "apps/v1 StatefulSet test/db", ""), "v1 Pod test/b", "")
	s.child(database, "v1 Pod test/c", "")

	other := s.put("apps/v1 StatefulSet test/other", "", state.Key{Namespace: "test", Name: "other"}, nil)
	s.put("v1 Pod test/copied-mark", "", shopKey, other)
	s.child(nil, "v1 Pod test/labelled", "metadata: {labels: {kpkg.dev/instance: shop}}")
	predecessor := web.DeepCopy()
	predecessor.SetUID("gone")
	s.child(predecessor, "v1 Pod test/of-a-namesake", "")

	wantPods(t, s.app(shopKey, web, database), "a of Deployment/shop", "b of StatefulSet/db", "c of Pod/c")
}

func TestForgedRecordReachesNothing(t *testing.T) {
	s := newSite(t)
	neighbour := s.child(nil, "example.com/v1 Database test/neighbour", "")
	s.child(neighbour, "v1 Pod test/a", "")
	abroad := s.own("apps/v1 StatefulSet vault/db", "")
	s.child(abroad, "v1 Pod vault/b", "")
	app := s.app(shopKey, neighbour, abroad, s.own("v1 Secret vault/key", ""), s.child(nil, "v1 Secret test/key", ""))
	wantPods(t, app)
	if secrets, err := app.Objects(t.Context(), object.Secrets); err != nil || len(secrets) > 0 {
		t.Errorf("the Secrets are %v, with the error %v", secrets, err)
	}
}

func TestMarkAloneCountsOnlyAtHome(t *testing.T) {
	s, key := newSite(t), state.Key{Namespace: state.SystemNamespace, Name: "mesh"}
	agents := s.put("apps/v1 DaemonSet nodes/agent", "", key, nil)
	s.child(agents, "v1 Pod nodes/a", "")
	s.put("v1 Pod nodes/impostor", "", key, nil)
	wantPods(t, s.app(key, agents), "a of DaemonSet/agent")
}

func TestARecordedWorkloadThatHasGainedAController(t *testing.T) {
	s := newSite(t)
	set := s.put("apps/v1 StatefulSet test/shop", "", shopKey, s.child(nil, "example.com/v1 Scaler test/scaler", ""))
	s.child(set, "v1 Pod test/a", "")
	wantPods(t, s.app(shopKey, set), "a of StatefulSet/shop")
}

func TestExecTarget(t *testing.T) {
	s := newSite(t)
	s.child(s.own("apps/v1 StatefulSet test/shop-db", ""), "v1 Pod test/shop-db-0", running(true, "db"))
	web := s.own("apps/v1 StatefulSet test/shop-store", "")
	s.child(web, "v1 Pod test/shop-store-0", running(false, "istio-proxy", "reloader", "store"))
	s.child(web, "v1 Pod test/shop-store-1", running(true, "istio-proxy", "reloader", "store"))
	for choice, want := range map[Choice]string{
		{}:                      "shop-store-1/store",
		{Pod: "shop-store-0"}:   "shop-store-0/store",
		{Pod: "sts/shop-db"}:    "shop-db-0/db",
		{Container: "db"}:       "shop-db-0/db",
		{Container: "reloader"}: "shop-store-1/reloader",
		{Pod: "deploy/shop-db"}: `shop has no pod "deploy/shop-db"`,
		{"shop-db-0", "store"}:  `shop has no container "store". It has: db`,
	} {
		target, err := s.app(shopKey).ChooseExecTarget(t.Context(), choice)
		if err != nil {
			wantError(t, err, want)
		} else if got := target.Pod.Name + "/" + target.Container; got != want {
			t.Errorf("%+v gives %s, not %s", choice, got, want)
		}
	}
}

func TestExecDoesNotFallBackOnAnotherWorkload(t *testing.T) {
	s := newSite(t)
	s.child(s.own("apps/v1 StatefulSet test/shop-db", ""), "v1 Pod test/shop-db-0", running(true, "db"))
	web := s.own("apps/v1 StatefulSet test/shop", "")
	_, err := s.app(shopKey).ChooseExecTarget(t.Context(), Choice{})
	wantError(t, err, "StatefulSet/shop has no pod")
	s.child(web, "v1 Pod test/shop-0", "spec: {containers: [{name: app}]}, status: {containerStatuses: [{name: app, state: {waiting: {reason: CrashLoopBackOff}}}]}")
	_, err = s.app(shopKey).ChooseExecTarget(t.Context(), Choice{})
	wantError(t, err, "container app of pod shop-0 is not running: CrashLoopBackOff")
}

func TestMainPort(t *testing.T) {
	for want, services := range map[string]map[string]string{
		"http://shop:80":          {"shop": "ports: [{name: https, port: 443}, {name: metrics, port: 8080}, {name: service, port: 80}]"},
		"http://shop:15672":       {"shop": "ports: [{name: amqp, port: 5672}, {name: management, port: 15672}]"},
		"shop:5432":               {"shop": "ports: [{port: 5432}]", "shop-metrics": "ports: [{name: http, port: 9187}]"},
		"shop-store-master:6379":  {"shop-store-hl": "clusterIP: None, ports: [{port: 6379}]", "shop-store-master": "ports: [{port: 6379}]"},
		"https://shop-store:8443": {"shop-db": "ports: [{port: 80}]", "shop-store": "ports: [{port: 53, protocol: UDP}, {port: 8443}]"},
	} {
		s := newSite(t)
		for name, spec := range services {
			s.own("v1 Service test/"+name, "spec: {selector: {app: shop}, "+spec+"}")
		}
		port, _, err := s.app(shopKey).ChoosePort(t.Context(), "", "")
		must(t, err)
		if got := port.AddressAt(port.Service.Name, int(port.Port)); got != want {
			t.Errorf("the main port is %s, not %s", got, want)
		}
	}
}

func TestForwarderUsesOnlyOwnReadyPods(t *testing.T) {
	s := newSite(t)
	const selected = "metadata: {labels: {app: shop}}, "
	s.own("v1 Service test/shop", "spec: {selector: {app: shop}, ports: [{port: 80, targetPort: 3000}]}")
	web := s.own("apps/v1 StatefulSet test/shop", "")
	s.child(nil, "v1 Pod test/decoy", selected+running(true, "app"))
	s.child(web, "v1 Pod test/shop-0", selected+running(false, "app"))
	app := s.app(shopKey)
	port, _, err := app.ChoosePort(t.Context(), "", "80")
	must(t, err)
	forwarder, err := app.NewForwarder(t.Context(), port, "")
	must(t, err)
	_, err = forwarder.endpoint(t.Context())
	wantError(t, err, "no ready pod")

	// It stays with a pod for as long as that serves.
	for _, name := range []string{"shop-1", "shop-0"} {
		s.child(web, "v1 Pod test/"+name, selected+running(true, "app"))
		endpoint, err := forwarder.endpoint(t.Context())
		must(t, err)
		if endpoint.Pod.Name != "shop-1" || endpoint.Port != 3000 {
			t.Errorf("the endpoint is %s:%d", endpoint.Pod.Name, endpoint.Port)
		}
	}
}

func TestListenNearTakesAnotherPortOfLoopback(t *testing.T) {
	taken, err := Listen(0)
	must(t, err)
	defer func() { must(t, taken.Close()) }()
	listener, err := ListenNear(int32(taken.Addr().(*net.TCPAddr).Port))
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		t.Errorf("it listens on %s", listener.Addr())
	}
}

// lines is a [LogSink] that stops at the line "end".
type lines struct {
	texts []string
	stop  func()
}

func (*lines) Expect(Source) {}

func (l *lines) Line(line Line) {
	l.texts = append(l.texts, line.Text)
	if line.Text == "end" {
		l.stop()
	}
}

func TestFollowResumesABrokenStream(t *testing.T) {
	const log = "2030-01-01T00:00:00.1Z old\n2030-01-01T00:00:00.2Z same\n2030-01-01T00:00:00.2Z same\n2030-01-01T00:00:00.2Z same\n2030-01-01T00:00:01Z end\n"
	for tail, want := range map[int64]string{-1: "old same same same end", 0: "same same same end"} {
		s := newSite(t)
		s.own("v1 Pod test/shop", running(true, "app"))
		broken := false
		s.client.openLog = func(query cluster.LogQuery) io.Reader {
			switch {
			case !query.Follow:
				return strings.NewReader(log[:strings.Index(log, "\n")+1])
			case broken:
				return strings.NewReader(log)
			}
			broken = true
			return io.MultiReader(strings.NewReader(log[:strings.LastIndex(log, "me\n")]), iotest.ErrReader(io.ErrUnexpectedEOF))
		}
		ctx, stop := context.WithCancel(t.Context())
		sink := &lines{stop: stop}
		err := s.app(shopKey).FollowLogs(ctx, LogRequest{Tail: tail}, sink)
		if got := strings.Join(sink.texts, " "); got != want || !errors.Is(err, context.Canceled) {
			t.Errorf("with a tail of %d, the lines are %q, and the error is %v", tail, got, err)
		}
	}
}

func TestLogsKeepLongAndUnfinishedLines(t *testing.T) {
	s, long := newSite(t), strings.Repeat("x", maxLogLine+10000)
	s.own("v1 Pod test/shop", running(true, "app"))
	s.client.openLog = func(cluster.LogQuery) io.Reader {
		return strings.NewReader("2030-01-01T00:00:00Z " + long + "\n2030-01-01T00:00:00Z \n2030-01-01T00:00:00Z last")
	}
	sink := &lines{}
	must(t, s.app(shopKey).Logs(t.Context(), LogRequest{Tail: -1}, sink))
	if len(sink.texts) != 4 || strings.Join(sink.texts, "") != long+"last" {
		t.Errorf("there are %d lines, or some text is lost", len(sink.texts))
	}
	s.client.openLog = func(cluster.LogQuery) io.Reader { return strings.NewReader("unable to retrieve container logs") }
	wantError(t, s.app(shopKey).Logs(t.Context(), LogRequest{Tail: -1}, sink), "can't read the log of shop/app: unable to retrieve")
}

func TestDowntime(t *testing.T) {
	const rolling = "Deployment {replicas: %d, strategy: {rollingUpdate: {maxSurge: %s, maxUnavailable: %s}}}"
	for workload, down := range map[string]bool{
		fmt.Sprintf(rolling, 1, "25%", "25%"):                        false,
		fmt.Sprintf(rolling, 2, "0", "1"):                            false,
		fmt.Sprintf(rolling, 1, "1", "1"):                            true,
		fmt.Sprintf(rolling, 1, "0", "25%"):                          true,
		fmt.Sprintf(rolling, 3, "1", "100%"):                         true,
		"Deployment {replicas: 3, strategy: {type: Recreate}}":       true,
		"StatefulSet {replicas: 1}":                                  true,
		"StatefulSet {replicas: 3}":                                  true,
		"DaemonSet {updateStrategy: {rollingUpdate: {maxSurge: 0}}}": true,
		"DaemonSet {updateStrategy: {rollingUpdate: {maxSurge: 1}}}": false,
	} {
		kind, spec, _ := strings.Cut(workload, " ")
		if got := downtimeOf(decode(t, "{apiVersion: apps/v1, kind: "+kind+", spec: "+spec+"}")); (got != "") != down {
			t.Errorf("%s has the downtime %q", workload, got)
		}
	}
}

// install makes a record of shop, with no objects.
func (s *site) install() {
	manifest := pkgformat.Manifest{Name: "shop", Version: "1.0.0", Release: 1}
	s.Catalog.Add(pkgformat.Metadata{Manifest: manifest}, func(context.Context, protocol.Start, effects.Host) (protocol.Done, error) {
		return protocol.Done{}, nil
	})
	in := installer.New(s.t.Context(), s.Config(installer.Options{}))
	plan, err := in.Install(s.t.Context(), installertest.Place, []choose.InstallRequest{installertest.Request("shop", "shop", "")}, instance.Settings{})
	must(s.t, err)
	_, err = in.Execute(s.t.Context(), plan)
	must(s.t, err)
}

func TestRestartRespectsTheLock(t *testing.T) {
	s := newSite(t)
	s.install()
	web := s.own("apps/v1 Deployment test/shop", "")
	plan, err := s.operator().PlanRestart(t.Context(), installertest.Place, "shop", nil)
	must(t, err)
	other := s.operator().Store
	must(t, other.Lock(t.Context(), []state.Key{shopKey}, func(ctx context.Context) error {
		wantError(t, plan.Run(t.Context(), true), "timed out")
		record, err := other.Records.Load(ctx, shopKey)
		must(t, err)
		record.Held = true
		return other.Records.Save(ctx, record)
	}))
	if err := plan.Run(t.Context(), true); !errors.Is(err, instance.ErrStale) {
		t.Errorf("after another run's change the error is %v", err)
	}
	if live := s.Cluster.Objects()[object.IDOf(web)]; live.GetResourceVersion() != web.GetResourceVersion() {
		t.Errorf("the Deployment has been changed: %v", live)
	}
}

func TestRestartSaysWhatItLeaves(t *testing.T) {
	s := newSite(t)
	s.install()
	s.own("apps/v1 Deployment test/paused", "spec: {paused: true}")
	database := s.own("example.com/v1 Database test/db", "")
	s.child(database, "v1 Pod test/direct", running(true, "db"))
	set := s.child(database, "apps/v1 StatefulSet test/db", "")
	s.child(set, "v1 Pod test/db-0", running(true, "db"))
	plan, err := s.operator().PlanRestart(t.Context(), installertest.Place, "shop", nil)
	must(t, err)
	if len(plan.Skipped) != 2 || plan.Skipped[0].Name != "paused" || plan.Skipped[1].Name != "direct" || !plan.HasDowntime() {
		t.Errorf("the plan is %+v", plan)
	}
	// No controller replaces a pod here, as if an operator had undone the patch.
	wantError(t, plan.Run(t.Context(), true), "StatefulSet/db still has its old pod db-0")
	if object.Field[string](s.Cluster.Objects()[object.IDOf(set)], "spec", "template", "metadata", "annotations", kubectlRestarted) == "" {
		t.Error("the operator's StatefulSet lacks kubectl's annotation")
	}
}

func TestADeletedWorkloadPointsToRepair(t *testing.T) {
	const advice = "Deployment/shop has been deleted\nBring it back with `kpkg repair shop -n test`"
	s := newSite(t)
	s.install()
	inst, err := s.operator().Store.Read(t.Context(), shopKey)
	must(t, err)
	inst.Current.Output.Objects = []json.RawMessage{json.RawMessage(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"shop","namespace":"test"}}`)}
	app, err := s.operator().open(t.Context(), inst)
	must(t, err)
	wantError(t, app.Logs(t.Context(), LogRequest{}, nil), advice)
	wantError(t, (&Restart{app: app}).skipLost(t.Context()), advice)
	_, err = app.chooseWorkloads(t.Context(), []string{"deploy/shop"})
	wantError(t, err, advice)

	// A command that is meant for the app must not run in its database.
	s.child(s.own("apps/v1 StatefulSet test/shop-db", ""), "v1 Pod test/shop-db-0", running(true, "db"))
	app, err = s.operator().open(t.Context(), inst)
	must(t, err)
	_, err = app.ChooseExecTarget(t.Context(), Choice{})
	wantError(t, err, advice)

	s.own("apps/v1 Deployment test/shop", "")
	must(t, app.checkNotLost(t.Context(), anyWorkload))
}

func TestAWorkloadThatIsNoLongerOwnIsNamed(t *testing.T) {
	for want, mark := range map[string]state.Key{
		"StatefulSet/shop has lost kpkg's mark, so its pods are left out\nBring it back with `kpkg repair shop": {},
		"StatefulSet/shop now belongs to the instance test/other\nSee what differs with `kpkg verify shop":      {Namespace: "test", Name: "other"},
	} {
		s := newSite(t)
		s.install()
		s.child(s.put("apps/v1 StatefulSet test/shop", "", mark, nil), "v1 Pod test/shop-0", running(true, "app"))
		operator, warnings := s.operator(), ""
		operator.Report.Sink = func(e event.Event) { warnings += e.Text }
		inst, err := operator.Store.Read(t.Context(), shopKey)
		must(t, err)
		inst.Current.Output.Objects = []json.RawMessage{json.RawMessage(`{"apiVersion":"apps/v1","kind":"StatefulSet","metadata":{"name":"shop","namespace":"test"}}`)}
		app, err := operator.open(t.Context(), inst)
		must(t, err)
		wantError(t, app.Logs(t.Context(), LogRequest{}, nil), want)

		// The logs of its database must not pass for all, nor a command run there.
		s.own("v1 Pod test/shop-db", running(true, "db"))
		s.client.openLog = func(cluster.LogQuery) io.Reader { return strings.NewReader("") }
		must(t, app.Logs(t.Context(), LogRequest{}, &lines{}))
		if !strings.Contains(warnings, want) {
			t.Errorf("the warnings are %q, and should have %q", warnings, want)
		}
		_, err = app.ChooseExecTarget(t.Context(), Choice{})
		wantError(t, err, want)
	}
}
