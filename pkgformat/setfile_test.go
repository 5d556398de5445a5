package pkgformat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// writeTree makes a folder. Content of the form "-> TARGET" makes a link.
func writeTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		file := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(file), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); err == nil && isLink {
			err = os.Symlink(target, file)
		} else if err == nil {
			err = os.WriteFile(file, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestSetFile(t *testing.T) {
	t.Chdir(writeTree(t, map[string]string{
		"site/a b/é.bin": "\xff\x00", "site/.git/HEAD": "x", "site/.empty": "", "site/link": "-> ../n",
		"n": "3\n", "bom": "\ufeffhi\n", "map": "cpu: 0.50",
	}))
	for step, want := range map[string]string{
		"site=site/":    `{"site":{".empty":"","a b/é.bin":"/wA=","link":"Mwo="}}`,
		"site=./n":      `{"site":{"n":"Mwo="}}`,
		"logo=n":        `{"logo":"Mwo=","site":{"old":""}}`,
		"replicas=n":    `{"replicas":3,"site":{"old":""}}`,
		"text=bom":      `{"site":{"old":""},"text":"hi\n"}`,
		"resources=map": `{"resources":{"cpu":"0.50"},"site":{"old":""}}`,
	} {
		if got, err := edit(`{"site":{"old":""}}`, "file "+step); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", step, got, err, want)
		}
	}
}

func TestSetFileRefuses(t *testing.T) {
	t.Chdir(writeTree(t, map[string]string{
		"loop/a/up": "-> ..", "dangling/a": "-> gone", "special/a": "-> " + os.DevNull,
		"empty/.git/HEAD": "", "big/a": "", "ok/binary": "\xff",
	}))
	if err := os.Truncate("big/a", MaxFilesBytes+1); err != nil {
		t.Fatal(err)
	}
	for step, want := range map[string]string{
		"site=loop":      "links back to a folder that holds it",
		"site=dangling":  "link to something that doesn't exist",
		"site=special":   "pipe, socket or device",
		"site=empty":     "has no files",
		"site=big":       "more than the limit of 32 MiB",
		"site=missing":   "there is no file or folder missing",
		"text=ok":        "ok is a folder",
		"text=ok/binary": "is not UTF-8",
	} {
		_, err := edit("", "file "+step)
		wantError(t, err, want)
	}
}
