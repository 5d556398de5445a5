package sdktest_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/internal/wire"
	"kpkg.dev/kpkg/sdk/sdktest"
)

// serve runs one entry point of a program in this process, as hooks.Runner would in a sandbox:
// it sets the protocol's version, and the first error from answer ends the run and is returned.
func serve(program sdk.Package[caseConfig], start protocol.Start, answer func(protocol.Request) (protocol.Reply, error)) (protocol.Done, error) {
	start.Protocol = protocol.Version
	host := &inProcessHost{answer: answer}
	if err := cmp.Or(wire.Serve(program, host, start), host.fault); err != nil {
		return protocol.Done{}, err
	}
	return host.done, nil
}

type inProcessHost struct {
	answer func(protocol.Request) (protocol.Reply, error)
	done   protocol.Done
	fault  error
}

func (h *inProcessHost) Call(request protocol.Request) (reply protocol.Reply, _ error) {
	switch {
	case h.fault != nil:
	case request.Done != nil:
		h.done = *request.Done
	default:
		reply, h.fault = h.answer(request)
	}
	return reply, h.fault
}

// asCheck returns a checkSafe case with its code moved from Install to Check.
func (c agreementCase) asCheck() agreementCase {
	c.entry, c.program = protocol.EntryCheck, checking(c.program.Install)
	return c
}

// judge fails the test unless err is the case's verdict.
func (c agreementCase) judge(t *testing.T, err error) {
	t.Helper()
	if c.refusal == "" {
		must(t, err)
	} else {
		wantError(t, err, c.refusal)
	}
}

func TestSdktestAgrees(t *testing.T) {
	for _, c := range agreementCases {
		t.Run(c.name, func(t *testing.T) { c.judge(t, runInSdktest(t, c)) })
		if c.checkSafe {
			t.Run(c.name+", as a check", func(t *testing.T) { c.judge(t, runInSdktest(t, c.asCheck())) })
		}
	}
}

func runInSdktest(t *testing.T, c agreementCase) error {
	manifest, manifestErr := json.Marshal(c.fullManifest())
	t.Chdir(t.TempDir())
	must(t, errors.Join(manifestErr, os.WriteFile("kpkg.yaml", manifest, 0o644)))
	in := sdktest.New(t, c.program)
	for _, object := range c.foreign {
		in.SeedForeign(json.RawMessage(strings.ReplaceAll(object, "\n", " ")))
	}
	err := in.Install(sdktest.Values{"given": c.values.Given, "token": c.values.Token})
	if c.entry == protocol.EntryInstall {
		return err
	}
	must(t, err)
	return in.Check()
}

func TestNeedsClusterIsMarkedTruly(t *testing.T) {
	for _, c := range agreementCases {
		if c.refusal == "" {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			c.foreign = nil
			err := runInSdktest(t, c)
			if refused := err != nil && strings.Contains(err.Error(), c.refusal); refused == c.needsCluster {
				t.Errorf("needsCluster is %t, and an empty cluster gives: %v", c.needsCluster, err)
			}
		})
	}
}

func TestServe(t *testing.T) {
	refused, asked := errors.New("refused"), 0
	refuse := func(protocol.Request) (protocol.Reply, error) {
		asked++
		return protocol.Reply{}, refused
	}
	done, err := serve(checking(), protocol.Start{Entry: protocol.EntryDescribe}, refuse)
	must(t, err)
	if !slices.Contains(done.Description.Entries, protocol.EntryCheck) {
		t.Errorf("the description has the entries %v", done.Description.Entries)
	}
	done, err = serve(installing(step("")), protocol.Start{Entry: protocol.EntryInstall}, refuse)
	if err != nil || done.Error != "a step needs a name" {
		t.Errorf("a program's own failure gives %+v and %v", done, err)
	}
	_, err = serve(installing(notes(3)), protocol.Start{Entry: protocol.EntryInstall}, refuse)
	if !errors.Is(err, refused) || asked != 1 {
		t.Errorf("a refusal gives %v, after %d effects", err, asked)
	}
}
