package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"
)

// issuer is a registry's own CA, and its token service. The user may do anything; anyone may pull below public/.
type issuer struct {
	key *rsa.PrivateKey
	der []byte
}

func newIssuer() (*issuer, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		DNSNames: []string{proxiedHost}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &issuer{key, der}, err
}

func (i *issuer) pem() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.der})
}

func (i *issuer) certificate() tls.Certificate {
	return tls.Certificate{Certificate: [][]byte{i.der}, PrivateKey: i.key}
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, password, loggedIn := r.BasicAuth()
	if loggedIn && (user != registryUser || password != registryPassword) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	type grant struct {
		Type    string   `json:"type"`
		Name    string   `json:"name"`
		Actions []string `json:"actions"`
	}
	var grants []grant
	for _, scope := range r.URL.Query()["scope"] {
		if parts := strings.Split(scope, ":"); loggedIn {
			grants = append(grants, grant{parts[0], parts[1], strings.Split(parts[2], ",")})
		} else if strings.HasPrefix(parts[1], "public/") {
			grants = append(grants, grant{parts[0], parts[1], []string{"pull"}})
		}
	}
	access, _ := json.Marshal(grants) // only strings
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode(fmt.Appendf(nil, `{"typ":"JWT","alg":"RS256","x5c":[%q]}`, base64.StdEncoding.EncodeToString(i.der))) + "." +
		encode(fmt.Appendf(nil, `{"iss":"test","aud":"test","exp":%d,"access":%s}`, time.Now().Add(time.Hour).Unix(), access))
	sum := sha256.Sum256([]byte(signed))
	signature, err := i.key.Sign(nil, sum[:], crypto.SHA256)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = fmt.Fprintf(w, `{"token":%q}`, signed+"."+encode(signature))
}
