package main

import (
	"errors"
	"strings"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
)

// openShiftPolicy keeps all but OpenShift's ingress operator from writing the CRDs, even those that it doesn't install.
const openShiftPolicy = "openshift-ingress-operator-gatewayapi-crd-admission"

// doksPolicy, set to "external", is how a user tells DigitalOcean to leave a CRD alone.
const doksPolicy = "doks.digitalocean.com/install-policy"

// providerDomains are those of the labels and annotations that providers put on what they manage.
var providerDomains = []string{"gke.io", "doks.digitalocean.com", "azure.com", "azure.io", "openshift.io"}

// refuseManaged refuses CRDs that the cluster's provider manages. It would undo any change, and its controller needs the version that it chose.
func refuseManaged(c *sdk.Context, live liveCRDs) error {
	const advice = "\nkpkg leaves them alone, even with --adopt. Packages that need Gateway API use them as they are"
	for _, crd := range live {
		if isProviders(crd) {
			return errors.New("the cluster's provider manages the CRDs of Gateway API, such as " + crd.Metadata.Name + advice)
		}
	}
	var policy addon.Object
	err := c.Get(sdk.Ref{APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingAdmissionPolicy", Name: openShiftPolicy}, &policy)
	if err == nil {
		return errors.New("OpenShift's ingress operator manages the CRDs of Gateway API" + advice)
	}
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	return err
}

func isProviders(crd addon.Object) bool {
	annotations := crd.Metadata.Annotations
	if annotations[doksPolicy] == "external" {
		return false
	}
	// k3s and RKE2 apply these releases anew whenever they are upgraded.
	release := annotations["meta.helm.sh/release-namespace"] + "/" + annotations["meta.helm.sh/release-name"]
	if crd.IsClouds() || release == "kube-system/traefik-crd" || release == "kube-system/rke2-traefik-crd" {
		return true
	}
	return hasProvidersKey(crd.Metadata.Labels) || hasProvidersKey(annotations)
}

func hasProvidersKey(marks map[string]string) bool {
	for key := range marks {
		prefix, _, _ := strings.Cut(key, "/")
		for _, domain := range providerDomains {
			if strings.HasSuffix("."+prefix, "."+domain) {
				return true
			}
		}
	}
	return false
}
