package sops

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// The variables in which SOPS looks for age's private keys.
const (
	KeyVariable     = "SOPS_AGE_KEY"
	KeyFileVariable = "SOPS_AGE_KEY_FILE"
)

// ErrNoKey is wrapped by the error for a file that none of the keys at hand opens.
var ErrNoKey = errors.New("no key opens it")

// Keys returns the private keys at hand. It is called only for a file that is encrypted.
type Keys func() ([]age.Identity, error)

// MachineKeys returns the keys that SOPS itself would find: in its two variables, and in its file in the user's configuration.
func MachineKeys() ([]age.Identity, error) {
	keys, err := parseKeys(KeyVariable, []byte(os.Getenv(KeyVariable)))
	if err != nil {
		return nil, err
	}
	named := os.Getenv(KeyFileVariable)
	for _, path := range []string{named, defaultKeyFile()} {
		data, err := yamldoc.ReadFile(path)
		if path == "" || (path != named && errors.Is(err, fs.ErrNotExist)) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("the age keys: %w\nCheck %s", err, KeyFileVariable)
		}
		more, err := parseKeys(path, data)
		if err != nil {
			return nil, err
		}
		keys = append(keys, more...)
	}
	return keys, nil
}

// defaultKeyFile is empty if there is no home folder. SOPS follows XDG_CONFIG_HOME on macOS too.
func defaultKeyFile() string {
	platform, _ := os.UserConfigDir()
	dir := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), platform)
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, "sops", "age", "keys.txt")
}

func parseKeys(place string, data []byte) ([]age.Identity, error) {
	text, err := yamldoc.DecodeText(place, data)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return nil, err
	}
	keys, err := age.ParseIdentities(bytes.NewReader(bytes.TrimSpace(text)))
	if err != nil {
		// age's error may quote part of a key.
		return nil, fmt.Errorf("%s must hold age's private keys, one on each line, as age-keygen writes them: AGE-SECRET-KEY-…", place)
	}
	return keys, nil
}

// metadata is what kpkg needs of a file's `sops` key.
type metadata struct {
	Age       []wrappedKey `yaml:"age"`
	KeyGroups []struct {
		Age []wrappedKey `yaml:"age"`
	} `yaml:"key_groups"`
	LastModified     string `yaml:"lastmodified"`
	MAC              string `yaml:"mac"`
	MACOnlyEncrypted bool   `yaml:"mac_only_encrypted"`
}

// wrappedKey is the file's data key, encrypted to one recipient.
type wrappedKey struct {
	Recipient string `yaml:"recipient"`
	Enc       string `yaml:"enc"`
}

func (m metadata) dataKey(keys Keys) ([]byte, error) {
	wrapped := m.Age
	switch {
	case len(m.KeyGroups) > 1:
		return nil, errors.New("its key is split among several key groups, which kpkg can't join\nEncrypt it to one group of age keys")
	case len(m.KeyGroups) == 1:
		wrapped = m.KeyGroups[0].Age
	}
	if len(wrapped) == 0 {
		return nil, errors.New("it isn't encrypted to any age key, and kpkg uses no KMS or PGP\nAdd one with `sops rotate -i --add-age age1… FILE`")
	}
	identities, err := keys()
	if err != nil {
		return nil, err
	}
	var recipients []string
	for _, w := range wrapped {
		recipients = append(recipients, w.Recipient)
		if key, err := age.Decrypt(armor.NewReader(strings.NewReader(w.Enc)), identities...); err == nil {
			return io.ReadAll(key)
		}
	}
	return nil, fmt.Errorf("%w: it is encrypted to %s\nPut a private key for it in %s, or in the file that %s names; the agent takes it as sync.ageKey",
		ErrNoKey, strings.Join(recipients, ", "), KeyVariable, KeyFileVariable)
}
