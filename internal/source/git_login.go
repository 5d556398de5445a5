package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	registrytransport "kpkg.dev/kpkg/registry/transport"
)

const (
	usernameVariable = "KPKG_GIT_USERNAME"
	passwordVariable = "KPKG_GIT_PASSWORD"
)

// connect logs in, and reads the repository's references.
func (r *gitRemote) connect(ctx context.Context) error {
	endpoint, err := transport.NewEndpoint(r.address.URL)
	switch {
	case err != nil:
		return err
	case endpoint.Protocol == "ssh":
		return r.connectSSH(ctx, endpoint)
	case endpoint.Protocol == "http" && !r.PlainHTTP && !isLoopback(endpoint.Host):
		return errors.New("anyone on the way could change what comes over http://\nWrite https://, or add --plain-http")
	case endpoint.Protocol != "http" && endpoint.Protocol != "https":
		return fmt.Errorf("write it as %s", gitForm)
	}
	login := r.givenLogin()
	err = r.connectHTTP(ctx, endpoint, login)
	if login == nil && errors.Is(err, transport.ErrAuthenticationRequired) {
		if login = storedLogin(ctx, r.address.URL); login != nil {
			err = r.connectHTTP(ctx, endpoint, login)
		} else if ctx.Err() != nil {
			return fmt.Errorf("while waiting for Git's credential helper: %w", context.Cause(ctx))
		}
	}
	return explainHTTP(err, login != nil)
}

func isLoopback(host string) bool {
	return host == "localhost" || net.ParseIP(strings.Trim(host, "[]")).IsLoopback()
}

func (r *gitRemote) connectHTTP(ctx context.Context, endpoint *transport.Endpoint, login transport.AuthMethod) (err error) {
	client := githttp.NewClient(&http.Client{Transport: registrytransport.New(r.CAFiles)})
	r.session, err = client.NewUploadPackSession(endpoint, login)
	if err == nil {
		r.refs, err = r.session.AdvertisedReferencesContext(ctx)
	}
	return err
}

// givenLogin returns the login in the URL or in the environment, or nil.
func (r *gitRemote) givenLogin() transport.AuthMethod {
	username := r.address.login.Username()
	password, _ := r.address.login.Password()
	if r.Named {
		username, password = cmp.Or(username, os.Getenv(usernameVariable)), cmp.Or(password, os.Getenv(passwordVariable))
	}
	if username == "" && password == "" {
		return nil
	}
	// Hosts that take a token take any name with it, but not none.
	return &githttp.BasicAuth{Username: cmp.Or(strings.TrimSpace(username), "git"), Password: strings.TrimRight(password, "\r\n")}
}

// storedLogin asks the user's credential helpers, if Git is installed. It returns nil if they have none.
func storedLogin(ctx context.Context, url string) transport.AuthMethod {
	command := exec.CommandContext(ctx, "git", "credential", "fill")
	command.Env = append(os.Environ(), "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GCM_INTERACTIVE=never")
	command.Stdin = strings.NewReader("url=" + url + "\n\n") // a parsed URL has no line break
	// A helper may outlive git, and hold its output open.
	command.WaitDelay = time.Second
	answer, err := command.Output()
	if err != nil {
		return nil
	}
	login := &githttp.BasicAuth{}
	for line := range bytes.Lines(answer) {
		switch key, value, _ := strings.Cut(strings.TrimRight(string(line), "\r\n"), "="); key {
		case "username":
			login.Username = value
		case "password":
			login.Password = value
		}
	}
	return login
}

func explainHTTP(err error, loggedIn bool) error {
	const howTo = "Put a token or a password in " + passwordVariable + ", and any name in " + usernameVariable + "; the agent takes them as sync.password and sync.username"
	// go-git's wrapper has no Unwrap.
	if wrapped, isWrapped := errors.AsType[*plumbing.UnexpectedError](err); isWrapped {
		err = wrapped.Err
	}
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	refused := errors.Is(err, transport.ErrAuthenticationRequired) || errors.Is(err, transport.ErrAuthorizationFailed)
	switch {
	case err == nil, errors.Is(err, transport.ErrEmptyRemoteRepository):
		return err
	case refused && loggedIn:
		return errors.New("the server refuses the login\nCheck that it hasn't expired, and may read this repository")
	case refused:
		return errors.New("the server asks for a login\n" + howTo)
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return errors.New("the server has no such repository, or hides it from this login\nCheck the address")
	case untrusted:
		return errors.New("the server's certificate is signed by an unknown authority\nName its CA with --registry-ca FILE; the agent takes it as sync.ca")
	}
	return fmt.Errorf("%w\nCheck that the address is the one that `git clone` takes, and that the server is up", err)
}
