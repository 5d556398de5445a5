package cmd

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/planfile"
)

func TestASavedPlanGrantsNoFlag(t *testing.T) {
	t.Setenv("KPKG_HOME", t.TempDir())
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	apply := func(command planfile.Command) string {
		command.Namespace = "default"
		path := filepath.Join(t.TempDir(), "plan.yaml")
		if err := (&planfile.File{Format: 1, ID: "0123abcd", Command: command}).Write(path); err != nil {
			t.Fatal(err)
		}
		var out bytes.Buffer
		if code := Main([]string{"kpkg", "apply", path}, nil, &out, &out); code == 0 {
			t.Errorf("%+v is applied", command)
		}
		return strings.Join(strings.Fields(out.String()), " ")
	}
	for _, name := range []string{"allow-native", "allow-cluster-wide", "from", "yes", "save-plan", "kubeconfig", "context", "token", "plain-http", "as", "y"} {
		said := apply(planfile.Command{Name: "remove", Arguments: []string{"app"}, Flags: []planfile.Flag{{Name: name, Value: "true"}}})
		if !strings.Contains(said, "sets --"+name+", which no saved plan") {
			t.Errorf("with --%s: %s", name, said)
		}
	}
	for want, command := range map[string]planfile.Command{
		"needs these again":           {Name: "remove", Arguments: []string{"app"}, Needs: []string{"allow-native"}},
		"which this kpkg can't apply": {Name: "repo add", Arguments: []string{"team", "oci://127.0.0.1/team"}},
		`"--kubeconfig=other" is not`: {Name: "upgrade", Arguments: []string{"--kubeconfig=other"}},
	} {
		if said := apply(command); !strings.Contains(said, want) {
			t.Errorf("%+v: %s", command, said)
		}
	}
}
