package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

const (
	sshKeyVariable = "KPKG_GIT_SSH_KEY"
	// knownHostsVariable is go-git's.
	knownHostsVariable = "SSH_KNOWN_HOSTS"
	sshTimeout         = 20 * time.Second
)

func (r *gitRemote) connectSSH(ctx context.Context, endpoint *transport.Endpoint) error {
	// The agent signs during the handshake, and is not needed after it.
	loggingIn, hangUp := context.WithCancel(ctx)
	defer hangUp()
	login, err := sshLogin(loggingIn, endpoint)
	if err != nil {
		return err
	}
	// go-git's handshake takes no context, so a silent server is left behind.
	type dialed struct {
		session transport.UploadPackSession
		err     error
	}
	done := make(chan dialed)
	dialing, cancel := context.WithTimeoutCause(ctx, sshTimeout, errors.New("the server doesn't answer\nCheck its name and its port"))
	defer cancel()
	go func() {
		session, err := gitssh.DefaultClient.NewUploadPackSession(endpoint, login)
		select {
		case done <- dialed{session, err}:
		case <-dialing.Done():
			if err == nil {
				_ = session.Close() // nothing was sent
			}
		}
	}()
	select {
	case <-dialing.Done():
		return context.Cause(dialing)
	case d := <-done:
		if d.err != nil {
			return explainSSH(d.err, endpoint)
		}
		r.session = d.session
	}
	r.refs, err = r.session.AdvertisedReferencesContext(ctx)
	if errors.Is(err, transport.ErrRepositoryNotFound) {
		return errors.New("the server has no such repository, or hides it from this key\nCheck the address")
	}
	return err
}

// sshLogin offers the key in the environment or else, as ssh does, those of the agent and of ~/.ssh.
// The agent's can sign until ctx ends. go-git checks the server's key against the known hosts.
func sshLogin(ctx context.Context, endpoint *transport.Endpoint) (transport.AuthMethod, error) {
	user := cmp.Or(endpoint.User, gitssh.DefaultSSHConfig.Get(endpoint.Host, "User"), "git")
	var keys []ssh.Signer
	if text := os.Getenv(sshKeyVariable); text != "" {
		key, err := ssh.ParsePrivateKey([]byte(strings.TrimSpace(text)))
		if err != nil {
			return nil, fmt.Errorf("can't use the SSH key in %s: %w\nGive a private key with no passphrase, or unset it to use ssh-agent", sshKeyVariable, err)
		}
		keys = append(keys, key)
	} else {
		keys = append(agentKeys(ctx, user), fileKeys(endpoint.Host)...)
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("while waiting for ssh-agent: %w", context.Cause(ctx))
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("there is no SSH key to log in with\nAdd one to ssh-agent, or put it in %s; the agent takes it as sync.sshKey", sshKeyVariable)
	}
	hosts, err := gitssh.NewKnownHostsDb()
	if err != nil {
		return nil, unknownHost(endpoint)
	}
	login := &gitssh.PublicKeysCallback{User: user, Callback: func() ([]ssh.Signer, error) { return keys, nil }}
	login.HostKeyCallback, login.HostKeyAlgorithms = hosts.HostKeyCallback(), hosts.HostKeyAlgorithms(net.JoinHostPort(sshServer(endpoint)))
	return login, nil
}

// sshServer returns the host and the port that go-git connects to.
func sshServer(endpoint *transport.Endpoint) (host, port string) {
	port = strconv.Itoa(cmp.Or(endpoint.Port, gitssh.DefaultPort))
	if configured := gitssh.DefaultSSHConfig.Get(endpoint.Host, "Hostname"); configured != "" {
		return configured, cmp.Or(gitssh.DefaultSSHConfig.Get(endpoint.Host, "Port"), port)
	}
	return strings.Trim(endpoint.Host, "[]"), port
}

// fileKeys passes over a file that is missing or has a passphrase.
func fileKeys(host string) []ssh.Signer {
	var keys []ssh.Signer
	home, _ := os.UserHomeDir()
	for _, path := range []string{gitssh.DefaultSSHConfig.Get(host, "IdentityFile"), "~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"} {
		if inHome, found := strings.CutPrefix(path, "~/"); found {
			path = filepath.Join(home, inHome)
		}
		if key, err := readSSHKey(path); err == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

func readSSHKey(path string) (ssh.Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ssh.ParsePrivateKey(data)
}

func unknownHost(endpoint *transport.Endpoint) error {
	host, port := sshServer(endpoint)
	return fmt.Errorf("the server's SSH key is not among the known hosts\nCheck what `ssh-keyscan -p %s %s` prints, and add it to ~/.ssh/known_hosts or the file in %s; the agent takes it as sync.knownHosts",
		port, host, knownHostsVariable)
}

func explainSSH(err error, endpoint *transport.Endpoint) error {
	keyErr, isKeyErr := errors.AsType[*knownhosts.KeyError](err)
	switch {
	case isKeyErr && len(keyErr.Want) > 0:
		return fmt.Errorf("the server's SSH key differs from the one in %s:%d, so it may be an impostor\nIf its owner has changed the key, replace that line", keyErr.Want[0].Filename, keyErr.Want[0].Line)
	case isKeyErr:
		return unknownHost(endpoint)
	case strings.Contains(err.Error(), "unable to authenticate"):
		return errors.New("the server refuses the SSH key\nGive the key read access to the repository, and check the user before the @")
	}
	return fmt.Errorf("%w\nCheck the address, and that the server is up", err)
}
