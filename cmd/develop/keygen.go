package develop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/registry/cosign"
)

func newKeygen(a *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:   "keygen [NAME]",
		Short: "Make a key pair for signing packages",
		Long: `Write a private key to NAME.key and its public key to NAME.pub, in cosign's
format. NAME defaults to kpkg. The private key is encrypted with the password in
COSIGN_PASSWORD or, if that is not set, one that you type. No file is replaced.`,
		Example: `  kpkg keygen team
  kpkg publish ./mypkg oci://ghcr.io/team --key team.key
  kpkg repo add team oci://ghcr.io/team --key team.pub`,
		Args: cli.Takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			name := "kpkg"
			if len(args) == 1 {
				name = strings.TrimSuffix(args[0], ".key")
			}
			if name == "" || os.IsPathSeparator(name[len(name)-1]) {
				return cli.Usagef("%q gives the keys no name: write one, as in `kpkg keygen keys/team`", args[0])
			}
			return writeKeys(command.Context(), a, name+".key", name+".pub")
		},
	}
}

func writeKeys(ctx context.Context, a *cli.App, privateFile, publicFile string) error {
	for _, file := range []string{privateFile, publicFile} {
		if _, err := os.Lstat(file); err == nil {
			return fmt.Errorf("%s exists, and a key is never replaced\nChoose another name: kpkg keygen NAME", file)
		}
	}
	password, err := a.KeyPassword(ctx, "Password for "+privateFile)
	if err != nil {
		return err
	}
	again, err := a.KeyPassword(ctx, "The same again")
	if err != nil {
		return err
	}
	if !bytes.Equal(password, again) {
		return errors.New("the two passwords differ, so no key was made")
	}
	key, err := cosign.GenerateKey()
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
	a.Out.Line("Wrote the private key to ", privateFile, " and the public key to ", publicFile, "\n", key.Public().Fingerprint())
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
