package e2e

import (
	"errors"
	"os"

	"github.com/rogpeppe/go-internal/testscript"

	"kpkg.dev/kpkg/internal/gittest"
	"kpkg.dev/kpkg/internal/source"
)

type gitServerKey struct{}

// gitServer serves the repositories in the script's folder, and gives kpkg the logins. Negated, it stops.
func gitServer(ts *testscript.TestScript, stop bool, _ []string) {
	running := ts.Value(gitServerKey{}).(**gittest.Server)
	if stop {
		(*running).Close()
		return
	}
	server, err := gittest.Start(ts.MkAbs("."))
	ts.Check(err)
	*running = server
	ts.Defer(server.Close)
	ts.Check(errors.Join(os.WriteFile(ts.MkAbs("git.crt"), server.CA, 0o600), os.WriteFile(ts.MkAbs("known_hosts"), server.KnownHosts, 0o600)))
	for name, value := range map[string]string{
		"GIT_HTTPS": server.HTTPS, "GIT_SSH": server.SSH, "SSH_KNOWN_HOSTS": ts.MkAbs("known_hosts"),
		"KPKG_GIT_USERNAME": gittest.Username, "KPKG_GIT_PASSWORD": gittest.Password, "KPKG_GIT_SSH_KEY": string(server.Key),
	} {
		ts.Setenv(name, value)
	}
}

func gitCommit(ts *testscript.TestScript, args []string) {
	commit, err := gittest.Commit(ts.MkAbs(args[0]), args[1])
	ts.Check(err)
	ts.Setenv("COMMIT", commit)
	ts.Setenv("SHORT", source.Short(commit))
}
