package pkgvalues

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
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
		"site/a b/é.bin": "\xff\x00", "site/.git/HEAD": "x", "site/empty": "", "site/link": "-> a b/é.bin",
		"n": "3\n", "bom": "\ufeffhi\n", "map": "cpu: 0.50", ".token": "t",
	}))
	for step, want := range map[string]string{
		"site=site/":    `{"site":{"a b/é.bin":"/wA=","empty":"","link":"/wA="}}`,
		"site=./n":      `{"site":{"n":"Mwo="}}`,
		"logo=n":        `{"logo":"Mwo=","site":{"old":""}}`,
		"replicas=n":    `{"replicas":3,"site":{"old":""}}`,
		"text=.token":   `{"site":{"old":""},"text":"t"}`,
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
		"loop/a/up": "-> ..", "dangling/a": "-> gone", "knot/a": "-> a",
		"out/a": "-> ../ok/binary", "deep/a/b": "-> ../../ok", "absolute/a": "-> " + os.DevNull, "up/a": "-> ..",
		"chain/a": "-> .b", "chain/.b": "-> ../ok/binary", "twin/a": "-> ../twin2/a", "twin2/a": "",
		"volume/a": "-> ..data/binary", "volume/..data": "-> ../ok",
		"empty/.git/HEAD": "", "big/a": "", "ok/binary": "\xff",
	}))
	if err := os.Truncate("big/a", MaxFilesBytes+1); err != nil {
		t.Fatal(err)
	}
	for step, want := range map[string]string{
		"site=loop":          "links back to a folder that holds it",
		"site=dangling":      "link to something that doesn't exist",
		"site=" + os.DevNull: "pipe, socket or device",
		"site=knot":          "can't follow the link",
		"site=out":           "out/a is a link that leaves the folder",
		"site=deep/":         "deep/a/b is a link that leaves the folder",
		"site=absolute":      "leaves the folder",
		"site=up":            "leaves the folder",
		"site=chain":         "leaves the folder",
		"site=twin":          "leaves the folder",
		"site=volume":        "leaves the folder",
		"site=empty":         "has no files but hidden ones, which are left out: .git/",
		"site=chain/.b":      "site takes no hidden files",
		"site=big":           "more than the limit of 32 MiB",
		"site=missing":       "there is no file or folder missing",
		"text=ok":            "ok is a folder",
		"text=ok/binary":     "is not UTF-8",
	} {
		_, err := edit("", "file "+step)
		expect.Error(t, err, want)
	}
}

func TestSetFileLeavesOutWhatIsHidden(t *testing.T) {
	dir := writeTree(t, map[string]string{
		".site/index.html": "", ".site/.env": "", ".site/.git/config": "", ".site/a/.b/c": "", ".site/a/d.e": "",
		".site/.well-known/security.txt": "", ".site/.well-known/.key": "", ".site/a/.well-known/f": "",
		".site/env": "-> .env", ".site/git": "-> .git", ".site/a/config": "-> ../git/config", ".site/.out": "-> /",
		".site/contact": "-> .well-known/security.txt", ".site/back": "-> ../.site/index.html",
		"current": "-> .site", "inner": "-> .site/a",

		"volume/..2026_01_31.1/index.html": "", "volume/..2026_01_31.1/css/a.css": "", "volume/..2026_01_31.1/.env": "",
		"volume/..data": "-> ..2026_01_31.1", "volume/index.html": "-> ..data/index.html", "volume/css": "-> ..data/css",
		"volume/.env": "-> ..data/.env", "volume/env": "-> ..data/.env",

		"fake/index.html": "", "fake/.git/config": "", "fake/..data": "-> .git", "fake/config": "-> ..data/config",
	})
	t.Chdir(dir)
	const (
		site    = ".well-known/security.txt a/.well-known/f a/d.e back contact index.html"
		leftOut = ".env, .git/, .out, .well-known/.key, a/.b/, a/config (a link to .git/config), env (a link to .env), git (a link to .git)"
	)
	for _, c := range []struct{ source, files, leftOut string }{
		{".site", site, leftOut},
		{"current", site, leftOut},
		{"inner/..", site, leftOut},
		{filepath.Join(dir, "current"), site, leftOut},
		{"volume", "css/a.css index.html", ".env, env (a link to ..2026_01_31.1/.env)"},
		{"volume/..data", "css/a.css index.html", ".env"},
		{"fake", "index.html", ".git/, config (a link to .git/config)"},
	} {
		e, err := SetFile("site=" + c.source)
		if err != nil {
			t.Fatal(err)
		}
		var stored struct{ Site map[string]string }
		if err := json.Unmarshal(expect.Must(testSchema.Edit(nil, []Edit{e})), &stored); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(slices.Sorted(maps.Keys(stored.Site)), " "); got != c.files {
			t.Errorf("%s: the files are %s", c.source, got)
		}
		if want := "site: left out what is hidden in " + c.source + ": " + c.leftOut; e.Notice() != want {
			t.Errorf("got  %s\nwant %s", e.Notice(), want)
		}
	}
	if notice := expect.Must(SetFile("site=volume/css")).Notice(); notice != "" {
		t.Errorf("with nothing hidden, the notice is %q", notice)
	}
}

func TestNoticeIsShort(t *testing.T) {
	files := map[string]string{"index.html": ""}
	for i := range maxNamedLeftOut + 5 {
		files[fmt.Sprintf(".%02d", i)] = ""
	}
	if notice := expect.Must(SetFile("site=" + writeTree(t, files))).Notice(); !strings.HasSuffix(notice, ".08, .09 and 5 more") {
		t.Errorf("the notice is %q", notice)
	}
}
