package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/state/mirrordb"
)

func formatFixture(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join("..", "..", "testdata", "formats", "v1", name))
	noError(t, err)
	return data
}

func TestFormat1Record(t *testing.T) {
	t.Parallel()
	s := newLab(t).newSite(t)
	// A record names its namespace. That of an earlier run may still be terminating.
	s.namespace = "kpkg-format-v1"
	remove := func() { s.deleteLater("/api/v1/namespaces/" + s.namespace) }
	remove()
	t.Cleanup(remove)
	noError(t, retry(patience, func() error {
		return s.create("/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, s.namespace))
	}))
	var secrets []json.RawMessage
	noError(t, json.Unmarshal(formatFixture(t, "record.json"), &secrets))
	for _, secret := range secrets {
		noError(t, s.create(s.path("secrets"), string(secret)))
	}
	password := s.scene().passwords["killable"]

	mustSay(t, s.run("list"), "killable", "1.0.0", "failed upgrade")
	mustSay(t, s.run("history"), "a5b6fb93", "e41d1709", "1.0.0 -> 3.0.0")
	mustSay(t, s.run("status killable"), "Failed: upgrade to 3.0.0 (transaction 8de35d9e, by admin)",
		"version 3 never works", "step migrate: finished", "note  second")

	// The objects come back from the parts, and the password from the generated secrets.
	mustSay(t, s.run("history undo 8de35d9e --no-hooks -y"), "can't undo the step migrate")
	mustSay(t, s.scene().String(), "ConfigMap/killable map[note:second version:1.0.0] 30720")
	s.run("rollback killable 1 --no-hooks -y")
	mustSay(t, s.scene().String(), "ConfigMap/killable map[note:none version:1.0.0] 30720", "killable-seed", "installed, revision 3")
	if len(password) != 32 || !slices.ContainsFunc(listIn[corev1.Secret](s, "secrets"), func(secret corev1.Secret) bool {
		return secret.Name == "killable" && string(secret.Data["password"]) == password
	}) {
		t.Error("the Secret doesn't hold the stored password")
	}
}

func TestFormat1Artifact(t *testing.T) {
	t.Parallel()
	s := newLab(t).newSite(t)
	noError(t, os.WriteFile(filepath.Join(s.packages, "tiny.kpkg"), formatFixture(t, "tiny.kpkg"), 0o644))
	s.run("install ./tiny.kpkg -y --set note=hello")
	mustSay(t, s.scene().String(), "ConfigMap/tiny map[from:format 1]")
	mustSay(t, s.run("status tiny"), "tiny 1.2.3-4", "note  hello")
}

func TestFormat1Mirror(t *testing.T) {
	mirror := mirrordb.Mirror{Path: filepath.Join(t.TempDir(), "mirror.db")}
	noError(t, os.WriteFile(mirror.Path, formatFixture(t, "mirror.db"), 0o600))
	clusters, err := mirror.Read("833f8452810251a001bef67f46e8488e")
	noError(t, err)
	var got []string
	for _, cluster := range clusters {
		got = append(got, cluster.ID+" "+cluster.Context)
		for _, instance := range cluster.Instances {
			s := instance.Summary
			got = append(got, fmt.Sprintln(s.Key(), s.Release.Version, s.Revision, s.Status, s.Operation))
			for _, e := range instance.History {
				got = append(got, fmt.Sprintln(e.Transaction, e.User, e.Operation, e.ToVersion, e.Outcome))
			}
		}
	}
	want := []string{
		"8a4612b2-6599-40ca-8f1c-4a844400ba53 kpkg-test", "kpkg-format-v1/killable 1.0.0 2 failed upgrade\n",
		"a5b6fb93 admin install 1.0.0 done\n", "e41d1709 admin upgrade 1.0.0 done\n", "8de35d9e admin upgrade 3.0.0 failed\n",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the mirror holds %q, want %q", got, want)
	}
}

// TestFormat1Protocol wants each message to mean the same after passing through today's types.
func TestFormat1Protocol(t *testing.T) {
	var kinds []string
	starts := true
	for line := range strings.Lines(string(formatFixture(t, "protocol.txt"))) {
		side, text, _ := strings.Cut(line, " ")
		var fields map[string]any
		noError(t, json.Unmarshal([]byte(text), &fields))
		var message any = new(protocol.Reply)
		if side == "<" {
			message = new(protocol.Request)
		} else if starts {
			message = new(protocol.Start)
		}
		noError(t, json.Unmarshal([]byte(text), message))
		encoded, err := json.Marshal(message)
		noError(t, err)
		var again map[string]any
		noError(t, json.Unmarshal(encoded, &again))
		if !reflect.DeepEqual(fields, again) {
			t.Errorf("%s became %s", text, encoded)
		}
		for field := range fields {
			kinds = append(kinds, side+field)
		}
		starts = side == "<" && (fields["done"] != nil || fields["unforeseen"] != nil)
	}
	for _, kind := range strings.Fields(`<apply <get <list <patch <delete <wait <job <exec <http <facts <secret <stepBegin <stepEnd
		<bind <export <progress <warning <note <noReturn <unforeseen <done
		>entry >config >exports >from >action >error >unknown >object >objects >output >facts >secret >step`) {
		if !slices.Contains(kinds, kind) {
			t.Errorf("the transcript has no %s", kind)
		}
	}
}
