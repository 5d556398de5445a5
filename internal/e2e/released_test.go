package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/internal/author"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/upstream"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// git runs in this checkout.
func git(args ...string) (string, error) {
	out, err := exec.Command("git", append([]string{"-C", "../.."}, args...)...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("git %s: %w: %s", args[0], err, exit.Stderr)
	}
	return string(out), err
}

// releasedCommit is that of the last release.
func releasedCommit() string {
	return strings.TrimSpace(string(expect.Must(os.ReadFile("../../testdata/released"))))
}

func buildBase(root, folder string) (*registry.Artifact, error) {
	dir := filepath.Join(root, "packages", folder)
	if err := upstream.Fetch(context.Background(), dir); err != nil {
		return nil, err
	}
	runner := hooks.NewRunner(hooks.Options{})
	defer runner.Close()
	return author.Build(context.Background(), dir, runner)
}

// releasedPackage builds a base package from the source and the SDK of the last release, unless it is in the cache.
func releasedPackage(folder string) (*registry.Artifact, error) {
	commit := releasedCommit()
	cached := filepath.Join(sharedCache(), "released", commit+"-"+runtime.Version(), folder+".kpkg")
	if artifact, err := registry.ReadFile(cached); err == nil {
		return artifact, nil
	}
	tree, err := os.MkdirTemp("", "kpkg-released-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(tree) }() // it is temporary
	archive := filepath.Join(tree, "source.tar")
	if _, err := git("archive", "-o", archive, commit); err != nil {
		return nil, err
	}
	if said, err := exec.Command("tar", "-C", tree, "-xf", archive).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("tar: %w: %s", err, said)
	}
	artifact, err := buildBase(tree, folder)
	if err != nil {
		return nil, err
	}
	return artifact, errors.Join(os.MkdirAll(filepath.Dir(cached), 0o700), artifact.WriteFile(cached))
}

func released(ts *testscript.TestScript, args []string) {
	artifact, err := releasedPackage(args[0])
	ts.Check(err)
	ts.Check(artifact.WriteFile(ts.MkAbs(args[1])))
}

func TestReleasedPackages(t *testing.T) {
	commit := releasedCommit()
	files, err := git("ls-tree", "-r", "--name-only", commit, "packages")
	if err != nil && !full {
		t.Skipf("this checkout lacks the last release: %v", err)
	}
	noError(t, err)
	count := 0
	for file := range strings.FieldsSeq(files) {
		folder, isManifest := strings.CutSuffix(strings.TrimPrefix(file, "packages/"), "/"+pkgformat.ManifestFile)
		if !isManifest {
			continue
		}
		count++
		t.Run(folder, func(t *testing.T) {
			before := expect.Must(pkgformat.ParseManifest(file, []byte(expect.Must(git("show", commit+":"+file)))))
			kept, now := keptVersion(t, before)
			if pkgformat.Compare(now, before) > 0 {
				wantUpgradeScript(t, folder)
			} else if expect.Must(buildBase("../..", kept)).Digest != expect.Must(releasedPackage(folder)).Digest {
				t.Errorf("it has changed since %s was released, and is %s: raise its version or release", before.FullVersion(), now.FullVersion())
			}
		})
	}
	if count == 0 {
		t.Errorf("the commit %s has no base package", commit)
	}
}

// keptVersion finds the folder that has a released version today. Users' locks pin that version, and
// their instances and backups need it, so no other will do.
func keptVersion(t *testing.T, released pkgformat.Manifest) (string, pkgformat.Manifest) {
	for _, folder := range baseFolders(t) {
		now, err := author.ReadManifest(filepath.Join("../../packages", folder))
		noError(t, err)
		if now.Name == released.Name && now.Version == released.Version {
			return folder, now
		}
	}
	t.Fatalf("%s %s was released, and locks pin it: keep it in a folder of its own, beside the newer version", released.Name, released.Version)
	return "", pkgformat.Manifest{}
}

func wantUpgradeScript(t *testing.T, folder string) {
	script := "released_" + strings.ReplaceAll(folder, "/", "_") + "_slow.txtar"
	want := fmt.Sprintf("\nreleased %s old.kpkg\nexec kpkg test %s --cluster --previous old.kpkg", folder, strings.ReplaceAll(folder, "/", "@"))
	text, err := os.ReadFile("../../testdata/script/" + script)
	if err != nil {
		text, _ = os.ReadFile("../../testdata/script/alone/" + script) // if it isn't there, it lacks the lines
	}
	if !strings.Contains(string(text), want) {
		t.Errorf("a script named %s must have the lines:%s", script, want)
	}
}
