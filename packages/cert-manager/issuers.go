package main

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	apiVersion  = "cert-manager.io/v1"
	acmeIssuer  = "acme"
	accountKey  = "acme-account-key"
	letsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"
	// issuerExport tells tls=auto which ClusterIssuer to use. It is empty if the package makes none.
	issuerExport = "issuer"
)

type acmeConfig struct {
	Enabled  *bool  `json:"enabled" doc:"Make it; by default unless the cluster has an ACME ClusterIssuer already"`
	Server   string `json:"server" doc:"The CA's directory; by default that of Let's Encrypt" pattern:"^(https://[^\\s]+)?$"`
	Email    string `json:"email" doc:"The account's contact address" pattern:"^([^\\s@]+@[^\\s@]+)?$"`
	CABundle []byte `json:"caBundle" doc:"PEM certificates by which to trust a private CA's directory, as in --set-file acme.caBundle=ca.crt"`
}

func (a acmeConfig) isSet() bool { return a.Server+a.Email != "" || len(a.CABundle) > 0 }

// resource is an object of cert-manager's API.
type resource[Spec any] struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Metadata   k8s.ObjectMeta `json:"metadata"`
	Spec       Spec           `json:"spec"`
}

func newResource[Spec any](kind, name string, spec Spec) *resource[Spec] {
	return &resource[Spec]{APIVersion: apiVersion, Kind: kind, Metadata: k8s.ObjectMeta{Name: name}, Spec: spec}
}

type issuerSpec struct {
	ACME       *acmeSpec `json:"acme,omitempty"`
	SelfSigned *struct{} `json:"selfSigned,omitempty"`
}

type acmeSpec struct {
	Server              string    `json:"server"`
	Email               string    `json:"email,omitempty"`
	CABundle            []byte    `json:"caBundle,omitempty"`
	PrivateKeySecretRef reference `json:"privateKeySecretRef"`
	Solvers             []solver  `json:"solvers"`
}

type reference struct {
	Name string `json:"name"`
}

// solver names no class and no Gateway: each Certificate of tls=auto says which serves its hosts.
type solver struct {
	Selector *k8s.LabelSelector `json:"selector,omitempty"`
	HTTP01   http01             `json:"http01"`
}

type http01 struct {
	Ingress          *struct{} `json:"ingress,omitempty"`
	GatewayHTTPRoute *struct{} `json:"gatewayHTTPRoute,omitempty"`
}

// planIssuers returns the ClusterIssuers to apply, and exports the one for tls=auto.
func planIssuers(c *sdk.Context, cfg config, gateways bool) ([]any, error) {
	makesACME, err := wantsACME(c, cfg)
	if err != nil {
		return nil, err
	}
	var issuers []any
	for _, name := range slices.Sorted(maps.Keys(cfg.Issuers)) {
		issuers = append(issuers, newResource("ClusterIssuer", name, cfg.Issuers[name]))
	}
	if _, replaced := cfg.Issuers[acmeIssuer]; replaced {
		return issuers, c.Export(issuerExport, acmeIssuer)
	}
	if !makesACME {
		return issuers, c.Export(issuerExport, "")
	}
	issuer := newACMEIssuer(cfg.ACME, gateways)
	if c.From == nil {
		c.Warn("opens an account at " + issuer.Spec.ACME.Server + ", and so agrees to that CA's terms")
	}
	c.Note("The ClusterIssuer " + acmeIssuer + " gets certificates from " + issuer.Spec.ACME.Server + ".\n" +
		"For a site with one, run\n  kpkg install caddy --set host=www.example.com --set tls=auto")
	return append(issuers, issuer), c.Export(issuerExport, acmeIssuer)
}

func newACMEIssuer(settings acmeConfig, gateways bool) *resource[issuerSpec] {
	spec := &acmeSpec{
		Server: cmp.Or(settings.Server, letsEncrypt), Email: settings.Email, CABundle: settings.CABundle,
		PrivateKeySecretRef: reference{accountKey}, Solvers: []solver{{HTTP01: http01{Ingress: &struct{}{}}}},
	}
	if gateways {
		onGateway := &k8s.LabelSelector{MatchLabels: map[string]string{protocol.GatewaySolverLabel: "true"}}
		spec.Solvers = append(spec.Solvers, solver{Selector: onGateway, HTTP01: http01{GatewayHTTPRoute: &struct{}{}}})
	}
	issuer := newResource("ClusterIssuer", acmeIssuer, issuerSpec{ACME: spec})
	if !settings.isSet() {
		// Nobody has asked for it, and a cluster that can't reach Let's Encrypt has other uses for cert-manager.
		kube.WaitFor(&issuer.Metadata, "none")
	}
	return issuer
}

// wantsACME keeps to the first install's finding, so that an issuer which certificates use doesn't go when the cluster gains another.
func wantsACME(c *sdk.Context, cfg config) (bool, error) {
	_, replaced := cfg.Issuers[acmeIssuer]
	disabled := cfg.ACME.Enabled != nil && !*cfg.ACME.Enabled
	var exported string
	switch {
	case cfg.ACME.isSet() && replaced:
		return false, errors.New("the settings acme and issuers.acme both describe the ClusterIssuer acme: leave one out")
	case disabled:
		return false, nil
	case cfg.ACME.isSet() || cfg.ACME.Enabled != nil:
		return true, nil
	case c.From != nil && c.Exported().Get(issuerExport, &exported) == nil:
		return exported != "", nil
	}
	for _, spec := range cfg.Issuers {
		if spec["acme"] != nil {
			return false, nil
		}
	}
	facts, err := c.Facts()
	if err != nil || facts.Offline {
		return true, err
	}
	var found []resource[issuerSpec]
	err = c.List(sdk.Query{APIVersion: apiVersion, Kind: "ClusterIssuer"}, &found)
	if err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return false, err
	}
	return !slices.ContainsFunc(found, func(issuer resource[issuerSpec]) bool {
		// A resumed install finds its own.
		return issuer.Spec.ACME != nil && issuer.Spec.ACME.PrivateKeySecretRef.Name != accountKey
	}), nil
}

// keepAccountKeyUntilPurge gives the key, which cert-manager has made, to the CRD of its issuer. That is kept by a removal, and deleted by a purge.
func keepAccountKeyUntilPurge(c *sdk.Context, _ config) error {
	type metadataOnly struct {
		Metadata k8s.ObjectMeta `json:"metadata"`
	}
	key := sdk.Ref{APIVersion: "v1", Kind: "Secret", Name: accountKey}
	definition := sdk.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: "clusterissuers.cert-manager.io"}
	var owner metadataOnly
	err := cmp.Or(c.Get(key, new(metadataOnly)), c.Get(definition, &owner))
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	c.Warn("the ACME account's key, which cert-manager made, is patched so that it stays until a purge, and goes with that")
	return c.Patch(key, sdk.PatchMerge, metadataOnly{k8s.ObjectMeta{OwnerReferences: []k8s.OwnerReference{
		{APIVersion: definition.APIVersion, Kind: definition.Kind, Name: definition.Name, UID: owner.Metadata.UID},
	}}})
}
