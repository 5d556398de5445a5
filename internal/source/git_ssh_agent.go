package source

import (
	"context"
	"net"
	"os"
	"runtime"

	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// agentKeys returns the keys of the user's ssh-agent, if there is one. They can sign until ctx ends, which closes the connection.
func agentKeys(ctx context.Context, user string) []ssh.Signer {
	if runtime.GOOS == "windows" {
		// There it is Pageant or a named pipe, which go-git finds, and offers no way to close.
		login, err := gitssh.NewSSHAgentAuth(user)
		if err != nil {
			return nil
		}
		keys, _ := login.Callback()
		return keys
	}
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil // the variable often outlives its agent
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	keys, _ := agent.NewClient(conn).Signers() // as ssh does, go on to the files
	return keys
}
