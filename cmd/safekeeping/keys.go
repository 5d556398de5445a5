package safekeeping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
)

const (
	passphraseVariable = "KPKG_BACKUP_PASSPHRASE"
	identityVariable   = "KPKG_BACKUP_IDENTITY"
	// privateKeyMark tells a key from the name of its file, which an error would quote.
	privateKeyMark = "AGE-SECRET-KEY-"
)

func readKeyFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := cli.ReadSecret(file)
	return data, errors.Join(err, file.Close())
}

// encryptionKey takes each recipient as a public key, or else as a file of them. With none, it is a passphrase.
func encryptionKey(ctx context.Context, a *cli.App, recipients []string) (key archive.Key, err error) {
	for _, recipient := range recipients {
		text, name := []byte(recipient), "--recipient"
		if isKey := strings.HasPrefix(recipient, "age1") || strings.Contains(recipient, privateKeyMark); !isKey {
			text, err = readKeyFile(recipient)
			name = recipient
		}
		if err == nil {
			err = key.AddRecipients(text)
		}
		if err != nil {
			return key, fmt.Errorf("%s: %w", name, err)
		}
	}
	if len(recipients) > 0 {
		return key, nil
	}
	return passphraseKey(ctx, a, "a backup is always encrypted: set "+passphraseVariable+", or name an age public key with --recipient", true)
}

func decryptionKey(ctx context.Context, a *cli.App, identity string) (key archive.Key, err error) {
	identity = cmp.Or(identity, os.Getenv(identityVariable))
	if identity == "" {
		return passphraseKey(ctx, a, "the backup is encrypted: set "+passphraseVariable+", or name the file of its age private key with --identity", false)
	}
	if strings.Contains(identity, privateKeyMark) {
		return key, cli.Usagef("name the file that has the private key, and not the key itself")
	}
	text, err := readKeyFile(identity)
	if err == nil {
		err = key.AddIdentities(text)
	}
	if err != nil {
		return key, fmt.Errorf("%s: %w", identity, err)
	}
	return key, nil
}

// passphraseKey drops the line ending that a Secret made from a file has, as the passphrase couldn't be typed with it.
func passphraseKey(ctx context.Context, a *cli.App, lacking string, confirm bool) (archive.Key, error) {
	if text := strings.TrimRight(os.Getenv(passphraseVariable), "\r\n"); text != "" {
		return archive.Passphrase(text)
	}
	if !terminal.IsTerminal(a.Stdin) {
		return archive.Key{}, cli.Usagef("%s", lacking)
	}
	typed, err := a.AskHidden(ctx, "Passphrase")
	if err == nil && confirm && len(typed) > 0 {
		var again []byte
		again, err = a.AskHidden(ctx, "The same again")
		if err == nil && string(again) != string(typed) {
			err = errors.New("the two passphrases differ, so nothing was saved")
		}
	}
	if err != nil {
		return archive.Key{}, err
	}
	return archive.Passphrase(string(typed))
}
