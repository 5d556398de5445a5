//go:build unix

package source

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/gittest"
)

// await fails the test if nothing comes. Its limit is only there to end a test that would hang.
func await[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatal("still waiting for", what)
	}
	return value
}

// startAgent makes serve the user's ssh-agent, for one connection. The result is closed when serve has returned.
func startAgent(t *testing.T, serve func(net.Conn)) <-chan struct{} {
	socket := filepath.Join(t.TempDir(), "s")
	listener := expect.Must(new(net.ListenConfig).Listen(t.Context(), "unix", socket))
	t.Cleanup(func() { _ = listener.Close() })
	t.Setenv("SSH_AUTH_SOCK", socket)
	t.Setenv(sshKeyVariable, "")
	ended := make(chan struct{})
	go func() {
		if conn, err := listener.Accept(); err == nil {
			context.AfterFunc(t.Context(), func() { _ = conn.Close() })
			serve(conn)
			close(ended)
		}
	}()
	return ended
}

// holding serves private keys until the client hangs up.
func holding(t *testing.T, keys ...[]byte) func(net.Conn) {
	keyring := agent.NewKeyring()
	for _, key := range keys {
		if err := keyring.Add(agent.AddedKey{PrivateKey: expect.Must(ssh.ParseRawPrivateKey(key))}); err != nil {
			t.Fatal(err)
		}
	}
	return func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) }
}

func TestSSHAgent(t *testing.T) {
	s := newScene(t)
	s.commit("one")
	_, stranger, err := gittest.NewKey()
	if err != nil {
		t.Fatal(err)
	}
	// Without this, the collector could close a connection that kpkg has left open.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	fetchWith := func(keys ...[]byte) error {
		t.Helper()
		ended := startAgent(t, holding(t, keys...))
		_, err := s.fetch(s.server.SSH, "")
		await(t, "the connection to the agent to close", ended)
		return err
	}
	if err := fetchWith(stranger, s.server.Key); err != nil {
		t.Errorf("with the key in the agent: %v", err)
	}
	expect.Error(t, fetchWith(stranger), "refuses the SSH key")
	expect.Error(t, fetchWith(), "there is no SSH key")

	write(t, filepath.Join(os.Getenv("HOME"), ".ssh", "id_ed25519"), string(s.server.Key))
	if err := fetchWith(stranger); err != nil {
		t.Errorf("with the key in a file, and another in the agent: %v", err)
	}
	t.Setenv("SSH_AUTH_SOCK", filepath.Join(t.TempDir(), "gone"))
	expect.Must(s.fetch(s.server.SSH, ""))
}

func TestSilentSSHAgent(t *testing.T) {
	s := newScene(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := startAgent(t, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		cancel()
		_, _ = io.Copy(io.Discard, conn)
	})
	if err := await(t, "the fetch to end", s.startFetch(ctx, s.server.SSH)); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
	await(t, "the connection to the agent to close", ended)
}

func (s *scene) startFetch(ctx context.Context, base string) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := s.fetcher.Fetch(ctx, expect.Must(Parse("git+"+base+"/team/deploy")))
		result <- err
	}()
	return result
}

// The helper outlives git, holds its standard error open, and ends only with the test.
func TestStuckCredentialHelper(t *testing.T) {
	s := newScene(t)
	s.commit("one")
	s.fetcher.Named = false
	home := os.Getenv("HOME")
	gate := filepath.Join(home, "gate")
	if err := syscall.Mkfifo(gate, 0o600); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(home, ".gitconfig"), "[credential]\nhelper = \"!read line <~/gate; :\"\n")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := s.startFetch(ctx, s.server.HTTPS)

	// Opening a FIFO waits for its reader.
	opened := make(chan *os.File, 1)
	go func() { opened <- expect.Must(os.OpenFile(gate, os.O_WRONLY, 0)) }()
	writer := await(t, "the helper to start", opened)
	defer func() { _ = writer.Close() }()
	cancel()
	if err := await(t, "the fetch to end", result); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}
