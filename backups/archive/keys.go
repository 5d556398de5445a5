package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// scryptWorkFactor takes 64 MiB. age's own default takes 256, which is more than a whole backup may.
const scryptWorkFactor = 16

// Key encrypts archives, and decrypts them unless it has only recipients.
type Key struct {
	recipients []age.Recipient
	identities []age.Identity
	usesScrypt bool
}

// freeMemory gives back what deriving the key has taken, before the data needs any.
func (k Key) freeMemory() {
	if k.usesScrypt {
		debug.FreeOSMemory()
	}
}

// Passphrase returns the key that a passphrase gives.
func Passphrase(text string) (Key, error) {
	recipient, err := age.NewScryptRecipient(text)
	if err != nil {
		return Key{}, errors.New("the passphrase is empty")
	}
	recipient.SetWorkFactor(scryptWorkFactor)
	identity, err := age.NewScryptIdentity(text)
	return Key{[]age.Recipient{recipient}, []age.Identity{identity}, true}, err
}

// AddRecipients adds the public keys in a text, which has one on each line.
func (k *Key) AddRecipients(text []byte) error {
	lines, err := trimmedLines(text)
	if err != nil {
		return err
	}
	if strings.Contains(lines, "AGE-SECRET-KEY-") {
		return errors.New("it is a private key: give the public one, which starts with age1")
	}
	recipients, err := age.ParseRecipients(strings.NewReader(lines))
	if err != nil {
		return fmt.Errorf("it is not an age public key, which starts with age1 and has its line to itself: %w", err)
	}
	k.recipients = append(k.recipients, recipients...)
	return nil
}

// AddIdentities adds the private keys in a file from age-keygen, and their public keys.
func (k *Key) AddIdentities(text []byte) error {
	lines, err := trimmedLines(text)
	if err != nil {
		return err
	}
	identities, err := age.ParseIdentities(strings.NewReader(lines))
	if err != nil {
		// age's error may quote the key.
		return errors.New("it is not a file of age private keys, or a key in it is cut or mistyped: each is a whole line that starts with AGE-SECRET-KEY-")
	}
	for _, identity := range identities {
		switch identity := identity.(type) {
		case *age.X25519Identity:
			k.recipients = append(k.recipients, identity.Recipient())
		case *age.HybridIdentity:
			k.recipients = append(k.recipients, identity.Recipient())
		}
	}
	k.identities = append(k.identities, identities...)
	return nil
}

func trimmedLines(text []byte) (string, error) {
	decoded, err := io.ReadAll(transform.NewReader(bytes.NewReader(text), unicode.BOMOverride(transform.Nop)))
	var lines strings.Builder
	for line := range strings.Lines(string(decoded)) {
		lines.WriteString(strings.TrimSpace(line) + "\n")
	}
	return lines.String(), err
}
