package main

import (
	"errors"
	"hash/crc32"
	"strconv"
	"time"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// renewalGrace allows for a controller that has just started, and for a clock that is wrong.
const renewalGrace = 15 * time.Minute

type certificateSpec struct {
	SecretName  string    `json:"secretName"`
	CommonName  string    `json:"commonName"`
	Duration    string    `json:"duration"`
	RenewBefore string    `json:"renewBefore"`
	IssuerRef   reference `json:"issuerRef"`
	PrivateKey  struct {
		Algorithm string `json:"algorithm"`
	} `json:"privateKey"`
}

func selfTestName(c *sdk.Context) string { return kube.Name(c.Name, "self-test") }

// selfTest returns a self-signed certificate, for the check. Its name follows the version and the settings, so that
// each change has the new pods issue it afresh. Between changes it is renewed every hour.
func selfTest(c *sdk.Context, cfg config) ([]any, error) {
	settings, err := sdk.Marshal(cfg)
	name := selfTestName(c)
	spec := certificateSpec{
		SecretName: name, IssuerRef: reference{name}, Duration: "24h", RenewBefore: "23h",
		CommonName: "self-test " + c.Version + " " + strconv.FormatUint(uint64(crc32.ChecksumIEEE(settings)), 16),
	}
	spec.PrivateKey.Algorithm = "ECDSA"
	// cert-manager would make the Secret itself, but then it would outlive a removal.
	secret := &k8s.Secret{Metadata: k8s.ObjectMeta{Name: name}}
	certificate := newResource("Certificate", name, spec)
	// The controller may take a minute to get its lease, which is longer than kpkg waits for a first status.
	kube.WaitFor(&certificate.Metadata, "condition=Ready")
	return []any{secret, newResource("Issuer", name, issuerSpec{SelfSigned: &struct{}{}}), certificate}, err
}

type certificateStatus struct {
	RenewalTime time.Time       `json:"renewalTime"`
	Conditions  []k8s.Condition `json:"conditions"`
}

func check(c *sdk.Context, _ config) error {
	var certificate struct {
		Status certificateStatus `json:"status"`
	}
	err := c.Get(sdk.Ref{APIVersion: apiVersion, Kind: "Certificate", Name: selfTestName(c)}, &certificate)
	if err != nil {
		return err
	}
	if fault := certificate.Status.fault(time.Now()); fault != "" {
		return errors.New("cert-manager " + fault + "\nSee kubectl logs -n " + c.Namespace + " -l app.kubernetes.io/component=controller")
	}
	return nil
}

func (s certificateStatus) fault(now time.Time) string {
	for _, condition := range s.Conditions {
		switch {
		case condition.Type != "Ready":
		case condition.Status != "True":
			return "hasn't issued its test certificate: " + condition.Message
		case now.Sub(s.RenewalTime) > renewalGrace:
			return "should have renewed its test certificate at " + s.RenewalTime.UTC().Format(time.RFC3339) + ", so others may expire too"
		default:
			return ""
		}
	}
	return "hasn't looked at its test certificate"
}
