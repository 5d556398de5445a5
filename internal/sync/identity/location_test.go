package identity

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLocate(t *testing.T) {
	root := realPath(t.TempDir())
	origin := func(url string) string {
		return "[remote \"fork\"]\n\turl = https://example.com/me/fork\n[remote \"origin\"]\n\turl = " + url + "\n"
	}
	for name, text := range map[string]string{
		"plain/file":                       "",
		"first/.git/config":                "[core]\n\tbare = false\n[submodule \"s\"]\n\turl = https://example.com/team/sub\n",
		"first/.git/worktrees/w/commondir": "../..\n",
		"worktree/.git":                    "gitdir: ../first/.git/worktrees/w\n",
		"bare.git/config":                  origin(filepath.Join(root, "first")),
		"local/.git/config":                origin("file://" + filepath.Join(root, "bare.git")),
		"second/.git/config":               "",
		"ssh/.git/config":                  origin("git@work-alias:Team/deploy.git"),
		"https/.git/config":                origin("https://ci:token@example.com/team/deploy"),
		"other/.git/config":                origin("https://example.com/others/deploy"),
		"loop/.git/config":                 origin("."),
	} {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	in := func(dir string) Site {
		s, err := Locate(filepath.Join(root, dir, "a", "packages.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	if s := in("plain"); s.InGit() || s.Path != filepath.ToSlash(filepath.Join(root, "plain/a/packages.yaml")) {
		t.Errorf("outside Git: %+v", s)
	}
	if s := in("first"); !s.InGit() || s.HasRemote || s.Path != "a/packages.yaml" {
		t.Errorf("in a repository with no remote: %+v", s)
	}
	for _, c := range []struct {
		a, b string
		same bool
	}{{"first", "worktree", true}, {"first", "local", true}, {"ssh", "https", true}, {"first", "second", false}, {"https", "other", false}, {"first", "loop", false}} {
		a, b := in(c.a), in(c.b)
		if same := a.Repository == b.Repository; same != c.same || a.Checkout == b.Checkout {
			t.Errorf("%s is %+v and %s is %+v; want two checkouts, of one repository: %v", c.a, a, c.b, b, c.same)
		}
	}
}
