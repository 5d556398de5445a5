package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// assignedID is the user and fsGroup of the imitation's pods, and the start of its range.
const assignedID = "1000650000"

// imitateSCC holds $NS, which it creates if need be, to the rules of OpenShift's restricted-v2 until the script ends.
// A policy refuses IDs outside the range, and a webhook, which is a pod in $NS-scc, assigns those that a pod leaves out.
func (s *suite) imitateSCC(ts *testscript.TestScript, _ []string) {
	namespace := ts.Getenv("NS")
	certificate, key := selfSigned(ts, "assigner."+namespace+"-scc.svc")
	encode := base64.StdEncoding.EncodeToString
	patch := func(field string) string {
		return encode([]byte(`[{"op": "add", "path": "/spec/securityContext/` + field + `", "value": ` + assignedID + `}]`))
	}
	template, err := os.ReadFile(filepath.Join(s.root, "testdata", "openshift", "restricted-v2.yaml"))
	ts.Check(err)
	manifest := ts.MkAbs(".restricted-v2.yaml")
	ts.Check(os.WriteFile(manifest, []byte(strings.NewReplacer(
		"@NS@", namespace, "@ID@", assignedID, "@CERTIFICATE@", encode(certificate), "@KEY@", encode(key),
		"@USER_PATCH@", patch("runAsUser"), "@GROUP_PATCH@", patch("fsGroup"),
	).Replace(string(template))), 0o600))

	ts.Defer(func() {
		_, err := s.kubectl("delete", "--ignore-not-found", "mutatingwebhookconfiguration,validatingadmissionpolicybinding,validatingadmissionpolicy", namespace)
		ts.Check(err)
	})
	_, err = s.kubectl("apply", "--server-side", "-f", manifest)
	ts.Check(err)

	// The API server takes a moment to heed both, and the webhook's pod to start.
	admit := func(security string) (string, error) {
		return s.kubectl("run", "probe", "--namespace", namespace, "--image", "busybox:1.35", "--dry-run=server",
			"--overrides", `{"spec": {"securityContext": `+security+`}}`, "-o", "json")
	}
	ts.Check(retry(patience, func() error {
		pod, err := admit("{}")
		if err != nil || !strings.Contains(pod, `"runAsUser": `+assignedID) || !strings.Contains(pod, `"fsGroup": `+assignedID) {
			return errors.Join(errors.New("this pod was not assigned its IDs: "+pod), err)
		}
		_, err = admit(`{"runAsUser": 999}`)
		if err == nil || !strings.Contains(err.Error(), "must be in the ranges") {
			return errors.Join(errors.New("a user outside the range was not refused"), err)
		}
		return nil
	}))
}

// selfSigned returns a certificate for a host, and its key, in PEM.
func selfSigned(ts *testscript.TestScript, host string) (certificate, key []byte) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ts.Check(err)
	template := &x509.Certificate{DNSNames: []string{host}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	ts.Check(err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	ts.Check(err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}
