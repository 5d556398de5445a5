package installer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// script writes a program's effects one after another. After the first failure it does nothing.
type script struct {
	protocol.Start
	ctx  context.Context
	host effects.Host
	done protocol.Done
	err  error
}

func scripted(code func(*script)) installertest.ProgramFunc {
	return func(ctx context.Context, start protocol.Start, host effects.Host) (protocol.Done, error) {
		s := &script{Start: start, ctx: ctx, host: host}
		code(s)
		return s.done, s.err
	}
}

func (s *script) failed() bool { return s.err != nil || s.done.Error != "" }

func (s *script) ask(request protocol.Request) (reply protocol.Reply) {
	if s.failed() {
		return reply
	}
	if s.err = s.ctx.Err(); s.err == nil {
		reply, s.err = s.host.Answer(s.ctx, request)
	}
	if reply.Error != nil {
		s.done.Error = reply.Error.Message
	}
	return reply
}

func (s *script) apply(objects ...json.RawMessage) {
	s.ask(protocol.Request{Apply: &protocol.Apply{Objects: objects}})
}

// patch sends a merge patch for a ConfigMap.
func (s *script) patch(name, body string) {
	s.ask(protocol.Request{Patch: &protocol.Patch{Target: configMapRef(name), Type: protocol.PatchMerge, Patch: []byte(body)}})
}

func (s *script) secret(name string) string {
	return s.ask(protocol.Request{Secret: &protocol.Secret{Name: name}}).Secret
}

// exec runs a command in the pod of the ConfigMap that has the instance's name.
func (s *script) exec(command ...string) protocol.Reply {
	return s.ask(protocol.Request{Exec: &protocol.Exec{Target: configMapRef(s.Name), Command: command}})
}

// needResult ends a plan, as a program does that can't go on without a command's output.
func (s *script) needResult() {
	if s.exec("query").Unknown {
		s.ask(protocol.Request{Unforeseen: &protocol.Text{Text: "the query"}})
	}
}

func (s *script) step(name string, work func()) {
	if reply := s.ask(protocol.Request{StepBegin: &protocol.StepBegin{Name: name}}); reply.Step != nil && !reply.Step.Finished {
		work()
		s.ask(protocol.Request{StepEnd: &protocol.StepEnd{}})
	}
}

func configMapRef(name string) protocol.Ref {
	return protocol.Ref{APIVersion: "v1", Kind: "ConfigMap", Name: name}
}

func manifest(apiVersion, kind, name, fields string) json.RawMessage {
	return fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q},%s}`, apiVersion, kind, name, fields)
}

func configMap(name, value string) json.RawMessage {
	return manifest("v1", "ConfigMap", name, `"data":{"value":"`+value+`"}`)
}

func claim(name string) json.RawMessage {
	return manifest("v1", "PersistentVolumeClaim", name, `"spec":{}`)
}

func secretWith(name, password string) json.RawMessage {
	return manifest("v1", "Secret", name, `"stringData":{"password":"`+password+`"}`)
}

func service(name, version string) json.RawMessage {
	return manifest("v1", "Service", name, `"spec":{"type":"ExternalName","externalName":"v`+version+`.example.com"}`)
}

// metadata describes a package that may run commands.
func metadata(name, version string, entries ...protocol.Entry) pkgformat.Metadata {
	m := pkgformat.Metadata{Manifest: pkgformat.Manifest{Name: name, Version: version, Permissions: pkgformat.Permissions{Exec: true}}}
	for _, entry := range entries {
		m.Entries = append(m.Entries, string(entry))
	}
	return m
}

func keyOf(name string) state.Key { return state.Key{Namespace: installertest.Namespace, Name: name} }

func idOf(kind, name string) object.ID {
	return object.ID{Kind: kind, Namespace: installertest.Namespace, Name: name}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
