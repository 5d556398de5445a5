// Package gittest serves Git repositories on loopback, with the real git program behind HTTPS and SSH. It is for tests.
package gittest

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi" //nolint:gosec // Httpoxy was fixed in Go 1.6.3
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// The login over HTTPS.
const (
	Username = "ann"
	Password = "open-sesame"
)

// Server serves every repository in a folder.
type Server struct {
	// HTTPS and SSH are the folder's URLs.
	HTTPS, SSH string
	// CA is the certificate for HTTPS, Key the private key that SSH lets in, and KnownHosts the server's line.
	CA, Key, KnownHosts []byte
	// Packs counts the downloads over HTTPS.
	Packs atomic.Int32

	dir      string
	web      *httptest.Server
	listener net.Listener
}

// Start serves a folder, until [Server.Close].
func Start(dir string) (*Server, error) {
	program, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir}
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard}
	s.web = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if username, password, _ := r.BasicAuth(); username != Username || password != Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "log in", http.StatusUnauthorized)
			return
		}
		if r.Method == http.MethodPost {
			s.Packs.Add(1)
		}
		backend.ServeHTTP(w, r)
	}))
	s.web.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.web.StartTLS()
	s.HTTPS, s.CA = s.web.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.web.Certificate().Raw})
	return s, s.startSSH()
}

// Close stops the server. It may be called again.
func (s *Server) Close() {
	s.web.Close()
	_ = s.listener.Close() // it may be closed already
}

// NewKey returns a private key for SSH, also as OpenSSH writes it.
func NewKey() (ssh.Signer, []byte, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	signer, signerErr := ssh.NewSignerFromKey(private)
	block, err := ssh.MarshalPrivateKey(private, "")
	if err := errors.Join(signerErr, err); err != nil {
		return nil, nil, err
	}
	return signer, pem.EncodeToMemory(block), nil
}

func (s *Server) startSSH() error {
	host, _, hostErr := NewKey()
	user, key, userErr := NewKey()
	listener, err := net.Listen("tcp", "127.0.0.1:0") //nolint:noctx // it lasts until Close
	if err := errors.Join(hostErr, userErr, err); err != nil {
		return err
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(conn ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		if conn.User() != "git" || !bytes.Equal(offered.Marshal(), user.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(host)
	s.listener, s.Key, s.SSH = listener, key, "ssh://git@"+listener.Addr().String()
	s.KnownHosts = []byte(knownhosts.Line([]string{listener.Addr().String()}, host.PublicKey()) + "\n")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serveSSH(conn, config)
		}
	}()
	return nil
}

func (s *Server) serveSSH(conn net.Conn, config *ssh.ServerConfig) {
	defer func() { _ = conn.Close() }() // the client has what it needs
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for incoming := range channels {
		if channel, requests, err := incoming.Accept(); err == nil {
			s.uploadPack(channel, <-requests)
		}
	}
}

func (s *Server) uploadPack(channel ssh.Channel, request *ssh.Request) {
	defer func() { _ = channel.Close() }() // as above
	var call struct{ Command string }
	if request == nil || ssh.Unmarshal(request.Payload, &call) != nil || request.Reply(true, nil) != nil {
		return
	}
	repository := strings.Trim(strings.TrimPrefix(call.Command, "git-upload-pack "), "'")
	command := exec.Command("git", "upload-pack", filepath.Join(s.dir, filepath.Clean("/"+repository))) //nolint:noctx // it ends with its input
	command.Stdout, command.Stderr = channel, channel.Stderr()
	input, err := command.StdinPipe()
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(input, channel)
		_ = input.Close()
	}()
	_ = command.Run() // the client is told
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(command.ProcessState.ExitCode())}))
}

// Git runs the git program in a folder, with no user's configuration, and returns its output.
func Git(dir string, args ...string) (string, error) {
	command := exec.Command("git", append([]string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...) //nolint:noctx // it is local
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// Commit commits all of a folder to the branch main, makes it a repository if need be, and returns the commit.
func Commit(dir, subject string) (string, error) {
	for _, args := range [][]string{{"init", "-q", "-b", "main"}, {"add", "-A"}, {"commit", "-q", "--allow-empty", "-m", subject}} {
		if _, err := Git(dir, args...); err != nil {
			return "", err
		}
	}
	return Git(dir, "rev-parse", "HEAD")
}
