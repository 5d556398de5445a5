package rabbit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestANodeStartsOnlyOnItsOwnFiles runs node.sh on each state in which an upgrade can leave the volume.
func TestANodeStartsOnlyOnItsOwnFiles(t *testing.T) {
	// The server prints whose files it was given, and what else is on the volume.
	const server = "#!/bin/sh\necho $(cat $RABBITMQ_MNESIA_BASE/series $RABBITMQ_MNESIA_BASE/origin 2>/dev/null) in $(ls $VOLUME)\n"
	const unfinished = "an upgrade from RabbitMQ 3.13 is unfinished"
	for _, test := range []struct{ name, folders, series, want string }{
		{"empty", "", "4.2", "4.2 in lock node"},
		{"while copying", "node=3.13 discard=3.13", "3.13", "3.13 node in lock node"},
		{"while converting", "node=converting before-upgrade=3.13", "3.13", "3.13 before-upgrade in lock node"},
		{"while converting", "node=converting before-upgrade=3.13", "4.2", unfinished},
		{"while going back", "before-upgrade=3.13", "3.13", "3.13 before-upgrade in lock node"},
		{"while going back", "before-upgrade=3.13", "4.2", unfinished},
		{"converted", "node=4.2 before-upgrade=3.13", "3.13", "3.13 before-upgrade in lock node"},
		{"converted", "node=4.2 before-upgrade=3.13", "4.2", "4.2 node in lock node"},
		{"served", "node=4.2 discard=3.13", "3.13", "RabbitMQ 4.2's, which 3.13 must not open"},
		{"not upgraded", "node=3.13", "4.2", "RabbitMQ 3.13's, which 4.2 must not open"},
		{"another image", "node=4.1", "4.1", "the image doesn't have RabbitMQ 4.1"},
	} {
		t.Run(test.name+" "+test.series, func(t *testing.T) {
			dir := t.TempDir()
			files := map[string]string{"bin/rabbitmq-server": server, "plugins/rabbit-3.13.7": "", "plugins/rabbit-4.2.5": "", "volume/lock": ""}
			for folder := range strings.FieldsSeq(test.folders) {
				name, series, _ := strings.Cut(folder, "=")
				files["volume/"+name+"/series"], files["volume/"+name+"/origin"] = series+"\n", name
			}
			for name, text := range files {
				path := filepath.Join(dir, name)
				if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
					t.Fatal(err)
				}
			}
			// To sync the machine's file system could take long.
			if err := os.WriteFile(filepath.Join(dir, "bin/sync"), []byte("#!/bin/sh\n"), 0o755); err != nil {
				t.Fatal(err)
			}
			serve := exec.Command("sh", "scripts/node.sh", "serve")
			serve.Env = []string{
				"PATH=" + dir + "/bin:" + os.Getenv("PATH"), "HOME=" + dir, "RABBITMQ_HOME=" + dir, "VOLUME=" + dir + "/volume", "SERIES=" + test.series,
				"ADMIN_USER=admin", "ADMIN_PASSWORD=x", "MEMORY_LIMIT=1", "PARAMETERS=", "PLUGINS=", "RABBITMQ_ENABLED_PLUGINS_FILE=" + dir + "/enabled",
			}
			output, err := serve.CombinedOutput()
			starts := strings.HasSuffix(test.want, "lock node")
			if !strings.Contains(string(output), test.want) || starts != (err == nil) {
				t.Errorf("got %q and %v, want %q", output, err, test.want)
			}
		})
	}
}
