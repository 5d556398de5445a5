// Package cosign reads and writes cosign's keys, and the Sigstore bundles that they sign. It does no I/O.
package cosign

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"golang.org/x/crypto/nacl/secretbox"
	"golang.org/x/crypto/scrypt"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The PEM types of cosign's key files.
const (
	pemPublic     = "PUBLIC KEY"
	pemPrivate    = "ENCRYPTED SIGSTORE PRIVATE KEY"
	pemPrivateOld = "ENCRYPTED COSIGN PRIVATE KEY"
)

// ErrWrongPassword means that a private key couldn't be decrypted.
var ErrWrongPassword = errors.New("the password is wrong, or the key file is damaged")

// PublicKey verifies signatures. The zero value verifies none.
type PublicKey struct {
	key crypto.PublicKey
	der []byte
}

// PrivateKey makes signatures.
type PrivateKey struct {
	signer crypto.Signer
	public PublicKey
}

// Fingerprint is "sha256:" and the hash of the key's DER form. It is empty for the zero value.
func (k PublicKey) Fingerprint() string {
	if k.key == nil {
		return ""
	}
	return digest.FromBytes(k.der).String()
}

// PEM returns the key as a cosign.pub file holds it.
func (k PublicKey) PEM() []byte { return pem.EncodeToMemory(&pem.Block{Type: pemPublic, Bytes: k.der}) }

// Public returns the key that verifies k's signatures.
func (k PrivateKey) Public() PublicKey { return k.public }

func (k PublicKey) verifies(message, signature []byte) bool {
	sum := sha256.Sum256(message)
	return k.verifiesSum(sum[:], signature)
}

func (k PublicKey) verifiesSum(sum, signature []byte) bool {
	switch key := k.key.(type) {
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(key, sum, signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum, signature) == nil
	}
	return false
}

// sign is deterministic (RFC 6979), so two who sign the same thing at once push the same bytes.
func (k PrivateKey) sign(message []byte) ([]byte, error) {
	sum := sha256.Sum256(message)
	return k.signer.Sign(nil, sum[:], crypto.SHA256)
}

func newPublicKey(key crypto.PublicKey) (PublicKey, error) {
	curve, isECDSA := key.(*ecdsa.PublicKey)
	modulus, isRSA := key.(*rsa.PublicKey)
	isP256, isLongRSA := isECDSA && curve.Curve == elliptic.P256(), isRSA && modulus.N.BitLen() >= 2048
	if !isP256 && !isLongRSA {
		return PublicKey{}, errors.New("the key is neither ECDSA P-256 nor RSA of 2048 bits or more: make one with `kpkg keygen`")
	}
	der, err := x509.MarshalPKIXPublicKey(key)
	return PublicKey{key, der}, err
}

func newPrivateKey(signer crypto.Signer) (PrivateKey, error) {
	public, err := newPublicKey(signer.Public())
	return PrivateKey{signer, public}, err
}

func onlyBlock(data []byte) (*pem.Block, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	block, rest := pem.Decode(text)
	if block == nil {
		return nil, errors.New("it holds no key in PEM form: give a file that `kpkg keygen` or `cosign generate-key-pair` made")
	}
	if second, _ := pem.Decode(rest); second != nil {
		return nil, errors.New("it holds more than one key: put each in a file of its own")
	}
	return block, nil
}

// ParsePublicKey reads a file such as cosign.pub.
func ParsePublicKey(data []byte) (PublicKey, error) {
	block, err := onlyBlock(data)
	switch {
	case err != nil:
		return PublicKey{}, err
	case strings.HasSuffix(block.Type, "PRIVATE KEY"):
		return PublicKey{}, errors.New("it is a private key: give the public one, whose name ends in .pub")
	case block.Type != pemPublic:
		return PublicKey{}, fmt.Errorf("it holds a %.40q, not a %q: give the publisher's .pub file", block.Type, pemPublic)
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return PublicKey{}, errors.New("the public key is damaged: get a new copy")
	}
	return newPublicKey(key)
}

// sealedKey is the content of a private key file: PKCS #8 in a NaCl secretbox, under a key from scrypt.
type sealedKey struct {
	KDF struct {
		Name   string       `json:"name"`
		Params scryptParams `json:"params"`
		Salt   []byte       `json:"salt"`
	} `json:"kdf"`
	Cipher struct {
		Name  string `json:"name"`
		Nonce []byte `json:"nonce"`
	} `json:"cipher"`
	Ciphertext []byte `json:"ciphertext"`
}

type scryptParams struct {
	N int `json:"N"`
	R int `json:"r"`
	P int `json:"p"`
}

const (
	kdfName    = "scrypt"
	cipherName = "nacl/secretbox"
	nonceBytes = 24
)

// scryptCosts are those that cosign reads, its default first. Any other could take all memory.
var scryptCosts = []scryptParams{{1 << 16, 8, 1}, {1 << 15, 8, 1}, {1 << 17, 8, 1}}

func (s sealedKey) boxKey(password []byte) (*[32]byte, error) {
	key, err := scrypt.Key(password, s.KDF.Salt, s.KDF.Params.N, s.KDF.Params.R, s.KDF.Params.P, 32)
	if err != nil {
		return nil, err
	}
	return (*[32]byte)(key), nil
}

// ParsePrivateKey reads a file such as cosign.key. It asks for the password only if the file is such a key.
func ParsePrivateKey(data []byte, password func() ([]byte, error)) (PrivateKey, error) {
	block, err := onlyBlock(data)
	switch {
	case err != nil:
		return PrivateKey{}, err
	case block.Type == pemPublic:
		return PrivateKey{}, errors.New("it is a public key: give the private one, whose name ends in .key")
	case block.Type != pemPrivate && block.Type != pemPrivateOld:
		return PrivateKey{}, fmt.Errorf("it holds a %.40q, not a key in cosign's format: convert it with `cosign import-key-pair`, or use `kpkg keygen`", block.Type)
	}
	var sealed sealedKey
	if json.Unmarshal(block.Bytes, &sealed) != nil || sealed.KDF.Name != kdfName || sealed.Cipher.Name != cipherName ||
		len(sealed.Cipher.Nonce) != nonceBytes || !slices.Contains(scryptCosts, sealed.KDF.Params) {
		return PrivateKey{}, errors.New("the private key is damaged, or not encrypted as cosign does it: restore it from a copy")
	}
	secret, err := password()
	if err != nil {
		return PrivateKey{}, err
	}
	boxKey, err := sealed.boxKey(secret)
	if err != nil {
		return PrivateKey{}, err
	}
	der, ok := secretbox.Open(nil, sealed.Ciphertext, (*[nonceBytes]byte)(sealed.Cipher.Nonce), boxKey)
	if !ok {
		return PrivateKey{}, ErrWrongPassword
	}
	key, err := x509.ParsePKCS8PrivateKey(der)
	signer, ok := key.(crypto.Signer)
	if err != nil || !ok {
		return PrivateKey{}, errors.New("it holds no key that can sign: make one with `kpkg keygen`")
	}
	return newPrivateKey(signer)
}

// GenerateKey makes an ECDSA P-256 key.
func GenerateKey() (PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return PrivateKey{}, err
	}
	return newPrivateKey(key)
}

// PEM returns the key as a cosign.key file holds it, encrypted with a password, which may be empty.
func (k PrivateKey) PEM(password []byte) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(k.signer)
	if err != nil {
		return nil, err
	}
	var sealed sealedKey
	sealed.KDF.Name, sealed.KDF.Params, sealed.KDF.Salt = kdfName, scryptCosts[0], randomBytes(32)
	sealed.Cipher.Name, sealed.Cipher.Nonce = cipherName, randomBytes(nonceBytes)
	boxKey, err := sealed.boxKey(password)
	if err != nil {
		return nil, err
	}
	sealed.Ciphertext = secretbox.Seal(nil, der, (*[nonceBytes]byte)(sealed.Cipher.Nonce), boxKey)
	content, err := json.Marshal(sealed)
	return pem.EncodeToMemory(&pem.Block{Type: pemPrivate, Bytes: content}), err
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data) // documented never to fail
	return data
}
