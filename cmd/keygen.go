package cmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"kpkg.dev/kpkg/registry"
)

const (
	keyPasswordVariable = "COSIGN_PASSWORD"
	maxSecretBytes      = 64 << 10
)

func newKeygen(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "keygen [NAME]",
		Short: "Make a key pair for signing packages",
		Long: `Write a private key to NAME.key and its public key to NAME.pub, in cosign's
format. NAME defaults to kpkg. The private key is encrypted with the password in
COSIGN_PASSWORD or, if that is not set, one that you type. No file is replaced.`,
		Example: `  kpkg keygen team
  kpkg publish ./mypkg oci://ghcr.io/team --key team.key
  kpkg repo add team oci://ghcr.io/team --key team.pub`,
		Args: takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			name := "kpkg"
			if len(args) == 1 {
				name = strings.TrimSuffix(args[0], ".key")
			}
			if name == "" || os.IsPathSeparator(name[len(name)-1]) {
				return usagef("%q gives the keys no name: write one, as in `kpkg keygen keys/team`", args[0])
			}
			return a.keygen(command.Context(), name+".key", name+".pub")
		},
	}
}

func (a *app) keygen(ctx context.Context, privateFile, publicFile string) error {
	for _, file := range []string{privateFile, publicFile} {
		if _, err := os.Lstat(file); err == nil {
			return fmt.Errorf("%s exists, and a key is never replaced\nChoose another name: kpkg keygen NAME", file)
		}
	}
	password, err := a.keyPassword(ctx, "Password for "+privateFile)
	if err != nil {
		return err
	}
	again, err := a.keyPassword(ctx, "The same again")
	if err != nil {
		return err
	}
	if !bytes.Equal(password, again) {
		return errors.New("the two passwords differ, so no key was made")
	}
	key, err := registry.GenerateKey()
	if err != nil {
		return err
	}
	sealed, err := key.PEM(password)
	if err != nil {
		return err
	}
	if err := createFile(privateFile, sealed, 0o600); err != nil {
		return err
	}
	if err := createFile(publicFile, key.Public().PEM(), 0o644); err != nil {
		return errors.Join(err, os.Remove(privateFile))
	}
	a.out.line("Wrote the private key to ", privateFile, " and the public key to ", publicFile, "\n", key.Public().Fingerprint())
	return nil
}

// createFile fails if the file exists.
func createFile(name string, data []byte, mode fs.FileMode) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("can't write the key: %w", err)
	}
	_, err = f.Write(data)
	err = errors.Join(err, f.Close())
	if err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}

// privateKey reads a key file, with the password in COSIGN_PASSWORD or one that the user types.
func (a *app) privateKey(path string) (registry.PrivateKey, error) {
	f, err := os.Open(path)
	if err != nil {
		return registry.PrivateKey{}, fmt.Errorf("can't read the key: %w\nCheck the path, or make a key with `kpkg keygen`", err)
	}
	defer func() { _ = f.Close() }() // only read
	var key registry.PrivateKey
	data, err := readSecret(f)
	if err == nil {
		key, err = registry.ParsePrivateKey(data, func() ([]byte, error) {
			ctx, stop := interruptible()
			defer stop()
			return a.keyPassword(ctx, "Password for "+path)
		})
	}
	if errors.Is(err, registry.ErrWrongPassword) {
		err = fmt.Errorf("%w\nThe password comes from %s, if that is set", err, keyPasswordVariable)
	}
	if err != nil {
		return key, fmt.Errorf("can't sign with %s: %w", path, err)
	}
	return key, nil
}

func readSecret(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxSecretBytes+1))
	if len(data) > maxSecretBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", maxSecretBytes>>10)
	}
	return data, err
}

func (a *app) keyPassword(ctx context.Context, prompt string) ([]byte, error) {
	if password, ok := os.LookupEnv(keyPasswordVariable); ok {
		return []byte(password), nil
	}
	if !isTerminal(a.stdin) {
		return nil, fmt.Errorf("there is no terminal to ask for the key's password on\nSet %s, which may be empty", keyPasswordVariable)
	}
	return a.askHidden(ctx, prompt)
}

// askHidden reads a line without echo. Standard input must be a terminal.
func (a *app) askHidden(ctx context.Context, prompt string) ([]byte, error) {
	fd := int(a.stdin.(*os.File).Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	a.err.print(prompt, ": ")
	defer a.err.line()
	var answer []byte
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = term.ReadPassword(fd)
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return nil, errors.Join(context.Cause(ctx), term.Restore(fd, before))
	}
}
