package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/registry/cosign"
)

const (
	keyPasswordVariable = "COSIGN_PASSWORD"
	maxSecretBytes      = 64 << 10
)

// PrivateKey reads a key file, with the password in COSIGN_PASSWORD or one that the user types.
func (a *App) PrivateKey(path string) (cosign.PrivateKey, error) {
	f, err := os.Open(path)
	if err != nil {
		return cosign.PrivateKey{}, fmt.Errorf("can't read the key: %w\nCheck the path, or make a key with `kpkg keygen`", err)
	}
	defer func() { _ = f.Close() }() // only read
	var key cosign.PrivateKey
	data, err := ReadSecret(f)
	if err == nil {
		key, err = cosign.ParsePrivateKey(data, func() ([]byte, error) {
			ctx, stop := Interruptible()
			defer stop()
			return a.KeyPassword(ctx, "Password for "+path)
		})
	}
	if errors.Is(err, cosign.ErrWrongPassword) {
		err = fmt.Errorf("%w\nThe password comes from %s, if that is set", err, keyPasswordVariable)
	}
	if err != nil {
		return key, fmt.Errorf("can't sign with %s: %w", path, err)
	}
	return key, nil
}

// KeyPassword returns a signing key's password, from the environment or else from the terminal.
func (a *App) KeyPassword(ctx context.Context, prompt string) ([]byte, error) {
	if password, ok := os.LookupEnv(keyPasswordVariable); ok {
		return []byte(password), nil
	}
	if !terminal.IsTerminal(a.Stdin) {
		return nil, fmt.Errorf("there is no terminal to ask for the key's password on\nSet %s, which may be empty", keyPasswordVariable)
	}
	return a.AskHidden(ctx, prompt)
}
