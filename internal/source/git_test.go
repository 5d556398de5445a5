package source

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/gittest"
)

// scene is a server with the one repository team/deploy, and a fetcher that may read it.
type scene struct {
	*testing.T
	server  *gittest.Server
	repo    string
	fetcher Fetcher
}

func newScene(t *testing.T) *scene {
	root, home := t.TempDir(), t.TempDir()
	s := &scene{T: t, server: expect.Must(gittest.Start(root)), repo: filepath.Join(root, "team", "deploy")}
	t.Cleanup(s.server.Close)
	write(t, filepath.Join(home, "ca.crt"), string(s.server.CA))
	write(t, filepath.Join(home, ".ssh", "known_hosts"), string(s.server.KnownHosts))
	for name, value := range map[string]string{
		"HOME": home, "XDG_CONFIG_HOME": home, "GIT_CONFIG_NOSYSTEM": "1", "SSH_AUTH_SOCK": "", knownHostsVariable: "",
		usernameVariable: gittest.Username, passwordVariable: gittest.Password + "\n", sshKeyVariable: string(s.server.Key),
	} {
		t.Setenv(name, value)
	}
	s.fetcher = Fetcher{CacheDir: t.TempDir(), CAFiles: []string{filepath.Join(home, "ca.crt")}, Named: true}
	return s
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (s *scene) commit(text string) string {
	write(s.T, filepath.Join(s.repo, "a", "file"), text)
	return expect.Must(gittest.Commit(s.repo, "Say "+text+"\n\nAnd why."))
}

func (s *scene) git(args ...string) { expect.Must(gittest.Git(s.repo, args...)) }

func (s *scene) fetch(base, fragment string) (*Checkout, error) {
	return s.fetcher.Fetch(s.Context(), expect.Must(Parse("git+"+base+"/team/deploy"+fragment)))
}

func textOf(checkout *Checkout, name string) string {
	return string(expect.Must(os.ReadFile(expect.Must(checkout.Path(name)))))
}

func TestFetchesEveryKindOfReference(t *testing.T) {
	s := newScene(t)
	commits := map[string]string{"one": s.commit("one")}
	s.git("tag", "-a", "-m", "first", "v1")
	commits["two"] = s.commit("two")
	commits["three"] = s.commit("three")
	s.git("tag", "light")
	s.git("branch", "release/1")
	commits["four"] = s.commit("four")
	for _, anyCommit := range []string{"false", "true"} {
		s.git("config", "uploadpack.allowReachableSHA1InWant", anyCommit)
		for _, base := range []string{s.server.HTTPS, s.server.SSH} {
			for fragment, want := range map[string]string{
				"": "four", "#main": "four", "#:a": "four", "#v1": "one", "#light": "three", "#release/1:a": "three", "#refs/heads/main": "four", "#" + commits["two"]: "two",
				"#main@" + commits["one"]: "one",
			} {
				s.fetcher.CacheDir = t.TempDir()
				checkout, err := s.fetch(base, fragment)
				if err != nil {
					t.Fatalf("%s%s: %v", base, fragment, err)
				}
				if got := textOf(checkout, "a/file"); got != want || checkout.Revision != commits[want] || checkout.Subject != "Say "+want {
					t.Errorf("%s%s gives %q in %+v, want %q", base, fragment, got, checkout, want)
				}
			}
		}
	}
}

func TestDownloadsACommitOnceAndNeverGuesses(t *testing.T) {
	s := newScene(t)
	first := s.commit("one")
	expect.Must(s.fetch(s.server.HTTPS, ""))
	expect.Must(s.fetch(s.server.HTTPS, "#main"))
	s.commit("two")
	if got := textOf(expect.Must(s.fetch(s.server.HTTPS, "")), "a/file"); got != "two" || s.server.Packs.Load() != 2 {
		t.Errorf("got %q after %d downloads", got, s.server.Packs.Load())
	}
	s.server.Close()
	_, err := s.fetch(s.server.HTTPS, "#main")
	expect.Error(t, err, "connection refused")
	if got := textOf(expect.Must(s.fetch(s.server.HTTPS, "#"+first)), "a/file"); got != "one" {
		t.Errorf("a cached commit gives %q", got)
	}
}

func TestBadReferences(t *testing.T) {
	s := newScene(t)
	write(t, filepath.Join(s.repo, "file"), "")
	s.git("init", "-q")
	for _, base := range []string{s.server.HTTPS, s.server.SSH} {
		_, err := s.fetch(base, "")
		expect.Error(t, err, "has no branch and no tag")
	}
	s.git("checkout", "-q", "-b", "main")
	commit := s.commit("one")
	s.git("branch", "prod")
	s.git("tag", "prod")
	for _, base := range []string{s.server.HTTPS, s.server.SSH} {
		for fragment, want := range map[string]string{
			"#mian": "did you mean main?", "#prod": "both a branch and a tag", "#" + commit[:8]: "all its 40 digits", "#packages.yaml": "write #:packages.yaml",
			"#" + strings.Repeat("1", 40): "no branch or tag of the repository has the commit", "-other": "no such repository",
		} {
			_, err := s.fetch(base, fragment)
			expect.Error(t, err, want)
		}
	}
}

func TestHTTPSLogins(t *testing.T) {
	s := newScene(t)
	s.commit("one")
	s.fetcher.Named = false
	_, err := s.fetch(s.server.HTTPS, "")
	expect.Error(t, err, "asks for a login") // a record's address gets nothing from the environment

	withLogin := func(password string) string {
		return strings.Replace(s.server.HTTPS, "//", "//"+gittest.Username+":"+password+"@", 1)
	}
	_, err = s.fetch(withLogin("wrong-one"), "")
	expect.Error(t, err, "refuses the login")
	if strings.Contains(err.Error(), "wrong-one") {
		t.Errorf("the password is in %q", err)
	}
	if origin := expect.Must(s.fetch(withLogin(gittest.Password), "")).Origin(""); strings.Contains(origin, gittest.Password) {
		t.Errorf("the password is in %q", origin)
	}

	write(t, filepath.Join(os.Getenv("HOME"), ".gitconfig"), "[credential]\nhelper = store\n")
	write(t, filepath.Join(os.Getenv("HOME"), ".git-credentials"), withLogin(gittest.Password)+"\n")
	expect.Must(s.fetch(s.server.HTTPS, ""))

	s.fetcher.CAFiles = nil
	_, err = s.fetch(s.server.HTTPS, "")
	expect.Error(t, err, "--registry-ca")
	_, err = s.fetch("http://git.example.test", "")
	expect.Error(t, err, "--plain-http")
}

func TestSSHLogins(t *testing.T) {
	s := newScene(t)
	s.commit("one")
	refused := func(want string) {
		t.Helper()
		_, err := s.fetch(s.server.SSH, "")
		expect.Error(t, err, want)
	}
	_, stranger, err := gittest.NewKey()
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{string(stranger): "refuses the SSH key", "no key": "can't use the SSH key", "": "there is no SSH key"} {
		t.Setenv(sshKeyVariable, key)
		refused(want)
	}
	t.Setenv(sshKeyVariable, "")
	sshDir := filepath.Join(os.Getenv("HOME"), ".ssh")
	write(t, filepath.Join(sshDir, "id_ed25519"), string(s.server.Key))
	expect.Must(s.fetch(s.server.SSH, ""))

	other := expect.Must(gittest.Start(t.TempDir()))
	defer other.Close()
	write(t, filepath.Join(sshDir, "known_hosts"), string(other.KnownHosts))
	refused("not among the known hosts")
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(s.server.SSH, "ssh://git@"))
	_, otherKey, _ := strings.Cut(string(other.KnownHosts), " ")
	write(t, filepath.Join(sshDir, "known_hosts"), "[127.0.0.1]:"+port+" "+otherKey)
	refused("may be an impostor")
}

func TestWhatACheckoutLacksIsRefused(t *testing.T) {
	s := newScene(t)
	outside := filepath.Join(t.TempDir(), "token")
	write(t, outside, "secret")
	write(t, filepath.Join(s.repo, "site", "film.mp4"), lfsPointer+"v1\noid sha256:1\nsize 1\n")
	for name, target := range map[string]string{"good": "a/file", "absolute": outside, "up": "../contents.json", "chain": "up", "dangling": "nothing", "public": "site"} {
		if err := os.Symlink(target, filepath.Join(s.repo, name)); err != nil {
			t.Fatal(err)
		}
	}
	commit := s.commit("one")
	s.git("update-index", "--add", "--cacheinfo", "160000,"+commit+",vendor/charts")
	s.git("commit", "-q", "-m", "Add a submodule")
	checkout := expect.Must(s.fetch(s.server.HTTPS, ""))
	if got := textOf(checkout, "good"); got != "one" {
		t.Errorf("a link within the tree gives %q", got)
	}
	for name, want := range map[string]string{
		"absolute": "out of the source", "up": "out of the source", "chain": "out of the source", "dangling": "leads nowhere",
		"../contents.json": "outside the source", outside: "outside the source", "site": "Git LFS", "public": "lacks site/film.mp4",
		"vendor/charts/app": "submodule", "vendor": "submodule",
	} {
		_, err := checkout.Path(name)
		expect.Error(t, err, want)
	}
	for _, name := range []string{"absolute", "up", "chain"} {
		if _, err := os.Lstat(filepath.Join(checkout.Root, name)); err == nil {
			t.Errorf("the link %s is there for Helm or Kustomize to follow", name)
		}
	}
}
