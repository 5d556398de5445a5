package sops

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

var errAltered = errors.New("it was changed after it was encrypted\nTake it back from Git, and change it only with `sops edit`")

// Plain is a decrypted file.
type Plain struct {
	Documents []yamldoc.Document
	// Decrypted holds the scalars that were encrypted.
	Decrypted []*yaml.Node
}

// Decrypt reads a file for which [IsEncrypted] holds, and checks that none of it was changed.
// A dotenv file is read as a mapping, and one that SOPS took for binary as a mapping with the one key `data`.
func Decrypt(file string, data []byte, keys Keys) (Plain, error) {
	text, err := yamldoc.DecodeText(file, data)
	switch {
	case err != nil:
		return Plain{}, err
	case dotenvMAC.Match(text):
		text, err = dotenvAsYAML(string(text))
	case iniMAC.Match(text):
		err = errors.New("it is in INI's form, which kpkg doesn't read\nEncrypt it with `sops encrypt --input-type binary --output-type binary`")
	}
	if err != nil {
		return Plain{}, fmt.Errorf("can't decrypt %s: %w", file, err)
	}
	var d decrypter
	documents, err := yamldoc.ReadRewritten(file, text, func(roots []*yaml.Node) error {
		if err := d.decrypt(roots, keys); err != nil {
			return fmt.Errorf("can't decrypt %s: %w", file, err)
		}
		return nil
	})
	return Plain{documents, d.decrypted}, err
}

// decrypter works through the documents of one file, which share a key and a MAC.
type decrypter struct {
	block cipher.Block
	// mac takes every value in order or, with onlyEncrypted, those that were encrypted.
	mac           hash.Hash
	onlyEncrypted bool
	decrypted     []*yaml.Node
}

func (d *decrypter) decrypt(roots []*yaml.Node, keys Keys) error {
	var meta metadata
	for _, root := range roots {
		if i := metadataIndex(root); i >= 0 {
			if root.Content[i+1].Decode(&meta) != nil {
				return errAltered
			}
			root.Content = slices.Delete(root.Content, i, i+2)
		}
	}
	key, err := meta.dataKey(keys)
	if err != nil {
		return err
	}
	d.block, err = aes.NewCipher(key)
	if err != nil {
		return errAltered
	}
	d.mac, d.onlyEncrypted = sha512.New(), meta.MACOnlyEncrypted
	if d.onlyEncrypted {
		// SOPS starts such a MAC otherwise, so that the setting can't be changed either.
		start := sha256.Sum256([]byte("sops"))
		d.mac.Write(start[:])
	}
	for _, root := range roots {
		if err := d.walk(root, nil); err != nil {
			return err
		}
	}
	modified, timeErr := time.Parse(time.RFC3339, meta.LastModified)
	mac, _, err := d.open(meta.MAC, modified.Format(time.RFC3339))
	if cmp.Or(timeErr, err) != nil || mac != fmt.Sprintf("%X", d.mac.Sum(nil)) {
		return errAltered
	}
	return nil
}

// walk decrypts a node in place. Path holds the keys that lead to it; the items of a list share the list's.
func (d *decrypter) walk(n *yaml.Node, path []string) error {
	switch n.Kind {
	case yaml.MappingNode:
		for key, value := range yamldoc.Pairs(n) {
			if err := d.walk(value, append(slices.Clip(path), key.Value)); err != nil {
				return err
			}
		}
	case yaml.SequenceNode:
		// SOPS turns a comment within a list into an item.
		n.Content = slices.DeleteFunc(n.Content, func(item *yaml.Node) bool {
			return IsEncryptedValue(item.Value) && strings.HasSuffix(item.Value, ",type:comment]")
		})
		for _, item := range n.Content {
			if err := d.walk(item, path); err != nil {
				return err
			}
		}
	case yaml.ScalarNode:
		return d.scalar(n, path)
	default:
		return errAltered // SOPS writes no aliases
	}
	return nil
}

func (d *decrypter) scalar(n *yaml.Node, path []string) error {
	if !IsEncryptedValue(n.Value) {
		if !d.onlyEncrypted {
			d.mac.Write([]byte(canonical(n)))
		}
		return nil
	}
	text, kind, err := d.open(n.Value, strings.Join(path, ":")+":")
	if err != nil {
		return err
	}
	d.mac.Write([]byte(text))
	n.Value, n.Tag, n.Style = text, "!!str", yaml.DoubleQuotedStyle
	if kind == "int" || kind == "float" || kind == "bool" {
		n.Value, n.Tag, n.Style = strings.ToLower(text), "", 0
	}
	d.decrypted = append(d.decrypted, n)
	return nil
}

// open decrypts one value, which is bound to its place.
func (d *decrypter) open(value, place string) (text, kind string, err error) {
	parts := encryptedValue.FindStringSubmatch(value)
	if parts == nil {
		return "", "", errAltered
	}
	data, dataErr := base64.StdEncoding.DecodeString(parts[1])
	nonce, nonceErr := base64.StdEncoding.DecodeString(parts[2])
	tag, tagErr := base64.StdEncoding.DecodeString(parts[3])
	gcm, gcmErr := cipher.NewGCMWithNonceSize(d.block, len(nonce))
	if cmp.Or(dataErr, nonceErr, tagErr, gcmErr) != nil {
		return "", "", errAltered
	}
	plain, err := gcm.Open(nil, nonce, append(data, tag...), []byte(place))
	if err != nil {
		return "", "", errAltered
	}
	return string(plain), parts[4], nil
}

// canonical returns a scalar as SOPS puts it into the MAC.
func canonical(n *yaml.Node) string {
	var (
		boolean bool
		integer int64
		number  float64
		moment  time.Time
	)
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return ""
	case tag == "!!bool" && n.Decode(&boolean) == nil && boolean:
		return "True"
	case tag == "!!bool":
		return "False"
	case tag == "!!int" && n.Decode(&integer) == nil:
		return strconv.FormatInt(integer, 10)
	case tag == "!!float" && n.Decode(&number) == nil:
		return strconv.FormatFloat(number, 'f', -1, 64)
	case tag == "!!timestamp" && n.Decode(&moment) == nil:
		return moment.Format(time.RFC3339Nano)
	}
	return n.Value
}
