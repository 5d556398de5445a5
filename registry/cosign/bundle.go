package cosign

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
)

const (
	// MediaTypeBundle is the type of what [NewBundle] makes.
	MediaTypeBundle = "application/vnd.dev.sigstore.bundle.v0.3+json"
	// PredicateSign sets a signature apart from an attestation, such as a scan's report, by the same key.
	PredicateSign = "https://sigstore.dev/cosign/sign/v1"

	payloadInToto = "application/vnd.in-toto+json"
	statementV1   = "https://in-toto.io/Statement/v1"
)

// bundle is a Sigstore bundle, as `cosign sign --key` makes it with no transparency log.
type bundle struct {
	MediaType string `json:"mediaType"`
	Material  struct {
		PublicKey struct {
			Hint []byte `json:"hint"`
		} `json:"publicKey"`
	} `json:"verificationMaterial"`
	Envelope envelope `json:"dsseEnvelope"`
}

type envelope struct {
	Payload     []byte              `json:"payload"`
	PayloadType string              `json:"payloadType"`
	Signatures  []envelopeSignature `json:"signatures"`
}

type envelopeSignature struct {
	Sig []byte `json:"sig"`
}

type statement struct {
	Type          string             `json:"_type"`
	Subject       []statementSubject `json:"subject"`
	PredicateType string             `json:"predicateType"`
	Predicate     struct{}           `json:"predicate"`
}

type statementSubject struct {
	Digest map[digest.Algorithm]string `json:"digest"`
}

// signedBytes is DSSE's pre-authentication encoding.
func (e envelope) signedBytes() []byte {
	return fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(e.PayloadType), e.PayloadType, len(e.Payload), e.Payload)
}

// NewBundle signs a digest.
func NewBundle(sum digest.Digest, key PrivateKey) ([]byte, error) {
	payload, err := json.Marshal(statement{
		Type:          statementV1,
		Subject:       []statementSubject{{map[digest.Algorithm]string{sum.Algorithm(): sum.Encoded()}}},
		PredicateType: PredicateSign,
	})
	if err != nil {
		return nil, err
	}
	b := bundle{MediaType: MediaTypeBundle, Envelope: envelope{Payload: payload, PayloadType: payloadInToto}}
	hint := sha256.Sum256(key.public.der)
	b.Material.PublicKey.Hint = hint[:]
	signature, err := key.sign(b.Envelope.signedBytes())
	if err != nil {
		return nil, err
	}
	b.Envelope.Signatures = []envelopeSignature{{signature}}
	return json.Marshal(b)
}

// ClaimedSigner returns the fingerprint of the key that a bundle names, or "". It proves nothing.
func ClaimedSigner(data []byte) string {
	var b bundle
	if json.Unmarshal(data, &b) != nil || len(b.Material.PublicKey.Hint) != sha256.Size {
		return ""
	}
	return digest.NewDigestFromBytes(digest.SHA256, b.Material.PublicKey.Hint).String()
}

// Signs reports whether a bundle is key's signature of a digest.
func Signs(data []byte, sum digest.Digest, key PublicKey) bool {
	var b struct {
		Envelope envelope `json:"dsseEnvelope"`
	}
	if json.Unmarshal(data, &b) != nil || b.Envelope.PayloadType != payloadInToto {
		return false
	}
	// cosign makes one, and a long list would only cost time.
	if len(b.Envelope.Signatures) != 1 || !key.verifies(b.Envelope.signedBytes(), b.Envelope.Signatures[0].Sig) {
		return false
	}
	var s statement
	return json.Unmarshal(b.Envelope.Payload, &s) == nil && s.Type == statementV1 && s.PredicateType == PredicateSign &&
		slices.ContainsFunc(s.Subject, func(subject statementSubject) bool { return subject.Digest[sum.Algorithm()] == sum.Encoded() })
}

// SignsBlob reports whether a bundle from `cosign sign-blob` is key's signature of the file with a SHA-256 digest.
func SignsBlob(data []byte, sum digest.Digest, key PublicKey) bool {
	var b struct {
		Message struct {
			Signature []byte `json:"signature"`
		} `json:"messageSignature"`
	}
	raw, err := hex.DecodeString(sum.Encoded())
	return err == nil && json.Unmarshal(data, &b) == nil && key.verifiesSum(raw, b.Message.Signature)
}
