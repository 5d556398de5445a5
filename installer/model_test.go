package installer_test

import (
	"context"
	"errors"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"pgregory.net/rapid"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/statetest"
)

// TestModel runs random commands through the real installer, with a fault at any write, and checks the invariants of docs/architecture.md.
// A longer run: go test ./installer -run TestModel -rapid.checks 100000 -timeout 0
func TestModel(t *testing.T) {
	setDefault(t, "rapid.seed", "1")
	setDefault(t, "rapid.checks", "500") // rapid makes a fifth as many under -short
	setDefault(t, "rapid.nofailfile", "true")
	catalog, tally := modelCatalog(), map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp("", "kpkg-model-")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = os.RemoveAll(dir) }()
		m := newModel(t, dir, catalog, tally)
		for range rapid.IntRange(2, 6).Draw(t, "commands") {
			m.play(drawCommand(t, m.records()), drawFault(t))
		}
		m.purgeAll()
		tally["sequences"]++
	})
	t.Log(tally)
	// A model whose commands were all refused would pass every check.
	for _, reached := range []string{"committed", "unwound", "resumed", "abandoned", "rerun", "databases dropped", string(kill), string(lostReply), string(cancellation)} {
		if tally[reached] == 0 {
			t.Errorf("no sequence came to %q", reached)
		}
	}
}

// setDefault sets a flag for one test, unless the command line has.
func setDefault(t *testing.T, name, value string) {
	f := flag.Lookup(name)
	if f.Value.String() == f.DefValue {
		must(t, f.Value.Set(value))
		t.Cleanup(func() { must(t, f.Value.Set(f.DefValue)) })
	}
}

// command is what a user types.
type command struct {
	Verb string
	// Names has one instance, or two that are installed or removed together.
	Names   []string
	Version string
	// Transaction is the one that an undo names.
	Transaction string
	// FailsAt is the probe of Names[0] that fails, if any.
	FailsAt    string
	KeepFailed bool
}

func drawCommand(t *rapid.T, records map[string]*state.Record) command {
	names := slices.Sorted(maps.Keys(modelPackages))
	c := command{
		Names:      rapid.SliceOfNDistinct(rapid.SampledFrom(names), 1, 2, rapid.ID).Draw(t, "names"),
		Version:    rapid.SampledFrom(modelVersions).Draw(t, "version"),
		FailsAt:    rapid.SampledFrom([]string{"", "", "", "", "", "", "step", "end", "check"}).Draw(t, "failure"),
		KeepFailed: rapid.IntRange(0, 4).Draw(t, "keep") == 4,
	}
	verbs := []string{"install"}
	if events := records[c.Names[0]].Events(); len(events) > 0 {
		verbs = []string{"install", "remove", "purge", "undo", "rollback", "reinstall", "run", "autoremove", "install", "undo"}
		c.Transaction = events[len(events)-1].Transaction
	}
	c.Verb = rapid.SampledFrom(verbs).Draw(t, "verb")
	return c
}

func (c command) plan(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
	place, name := installertest.Place, c.Names[0]
	switch c.Verb {
	case "install":
		var requests []choose.InstallRequest
		for _, name := range c.Names {
			requests = append(requests, installertest.Request(name, modelPackages[name], c.Version))
		}
		return in.Install(ctx, place, requests, nil)
	case "remove", "purge":
		keys := make([]state.Key, len(c.Names))
		for i, name := range c.Names {
			keys[i] = keyOf(name)
		}
		return in.RemoveKeys(ctx, place, keys, c.Verb == "purge")
	case "undo":
		return in.Undo(ctx, place, c.Transaction)
	case "rollback":
		return in.Rollback(ctx, place, name, 0)
	case "reinstall":
		return in.Reinstall(ctx, place, []installer.UpgradeRequest{{Name: name}}, nil)
	case "run":
		return in.Run(ctx, place, name, protocol.ActionCall{Name: "renew"})
	}
	return in.Autoremove(ctx, place, false, false)
}

// faultKind is what befalls a command at one of its writes.
type faultKind string

const (
	noFault faultKind = "no fault"
	// kill lets no later request through, so that even the locks stay.
	kill faultKind = "kill"
	// lostReply has the write land. The client then either sends it again, or gives up with an error.
	lostReply faultKind = "lost reply"
	// cancellation is Ctrl-C.
	cancellation faultKind = "cancellation"
)

type fault struct {
	Kind faultKind
	// Write counts the command's writes: to locks, records and objects, and its commands in pods.
	Write int
	// Variant has a killed or cancelled write land all the same, and one with a lost reply be sent again.
	Variant bool
	// Rerun has the user run the same command again at once.
	Rerun bool
}

func drawFault(t *rapid.T) fault {
	return fault{
		Kind: rapid.SampledFrom([]faultKind{noFault, kill, lostReply, noFault, cancellation, kill}).Draw(t, "fault"),
		// Two draws, as rapid favours small numbers. No command here has more than 120 writes, and most have under 40.
		Write:   rapid.IntRange(0, 7).Draw(t, "write") + 8*rapid.IntRange(0, 14).Draw(t, "eights"),
		Variant: rapid.Bool().Draw(t, "variant"),
		Rerun:   rapid.Bool().Draw(t, "rerun"),
	}
}

// outcome is how one run of a command went.
type outcome struct {
	// refused is the plan's error, and err the run's.
	refused, err error
	plan         *plan.Plan
	// struck says that the run came as far as its fault.
	struck bool
}

// play runs a command, and checks what must hold afterwards.
func (m *model) play(c command, f fault) {
	before := m.records()
	result := m.run(c, f)
	m.t.Logf("%+v with %+v: refused: %v; struck: %t; error: %v", c, f, result.refused, result.struck, result.err)
	m.checkRecords(c)
	if result.refused != nil {
		m.tally["refused"]++
		return
	}
	if result.err != nil && !result.struck && c.FailsAt == "" {
		m.fail("a command that was planned fails with no fault: %v", result.err)
	}
	m.checkOutcome(c, before, result)
	if result.struck && result.err != nil && f.Rerun {
		m.tally["rerun"]++
		m.checkRerun(c, result.plan)
	}
}

// run plans and executes a command, with a fault at one write.
func (m *model) run(c command, f fault) (result outcome) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	m.running = c
	process := &process{model: m, fault: f, cancel: cancel, planning: true}
	config := m.site.Config(installer.Options{KeepFailed: c.KeepFailed})
	objects := m.site.Cluster.Client(process.writeObject)
	objects.Fails = func(command []string) bool { return slices.Equal(command, []string{execProbe, c.Names[0], c.FailsAt}) }
	config.Cluster, config.Records = objects, m.site.Records.Client(process.writeRecord)
	in := installer.New(ctx, config)

	result.plan, result.refused = c.plan(ctx, in)
	if result.refused == nil {
		result.refused = result.plan.Err()
	}
	process.planning = false
	if result.refused == nil {
		_, result.err = in.Execute(ctx, result.plan)
	}
	result.struck = process.struck
	if result.struck {
		m.tally[string(f.Kind)]++
	}
	m.tally["commands"]++
	m.tally["most writes of a command"] = max(m.tally["most writes of a command"], process.writes)
	m.tally["writes"] += process.writes
	if len(m.violations) > 0 {
		m.fail("%s\nin %+v with %+v", m.violations[0], c, f)
	}
	return result
}

// process is one run of kpkg, as the cluster sees it.
type process struct {
	model    *model
	fault    fault
	cancel   func()
	planning bool

	writes int
	struck bool
}

func (p *process) writeObject(ctx context.Context, w installertest.Write, do func() error) error {
	return p.write(w.Verb != installertest.Exec, func() error {
		p.model.checkObjectWrite(w)
		return do()
	})
}

func (p *process) writeRecord(ctx context.Context, w statetest.Write, do func() error) error {
	return p.write(true, func() error {
		err := do()
		p.model.checkRecordWrite(w)
		return err
	})
}

// write lets one write at a time land, so that the model sees the cluster between any two.
func (p *process) write(repeatable bool, land func() error) error {
	p.model.mu.Lock()
	defer p.model.mu.Unlock()
	dead := &cluster.UnreachableError{Server: "memory", Cause: errors.New("the process is dead")}
	if p.planning {
		p.model.violate("a plan writes nothing")
	}
	if p.struck && p.fault.Kind == kill {
		return dead
	}
	p.writes++
	if p.writes != p.fault.Write+1 || p.fault.Kind == noFault {
		return land()
	}
	p.struck = true
	if p.fault.Kind == lostReply {
		_ = land() // its reply is lost
		if p.fault.Variant && repeatable {
			return land()
		}
		return apierrors.NewTimeoutError("the reply was lost", 0)
	}
	if p.fault.Variant {
		_ = land() // the process doesn't live to hear the reply
	}
	p.cancel()
	if p.fault.Kind == kill {
		return dead
	}
	return context.Canceled
}
