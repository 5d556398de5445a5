package main

import (
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

type toggle struct {
	Enabled bool `json:"enabled"`
}

// values are those of the chart that the package sets, or must know of.
type values struct {
	CRDs *toggle `json:"crds,omitempty"`
	// InstallCRDs is the older name for crds.enabled. The chart refuses both at once.
	InstallCRDs     *bool             `json:"installCRDs,omitempty"`
	StartupAPICheck *toggle           `json:"startupapicheck,omitempty"`
	Config          *controllerConfig `json:"config,omitempty"`
	ExtraArgs       []string          `json:"extraArgs,omitempty"`
}

type controllerConfig struct {
	APIVersion       string  `json:"apiVersion,omitempty"`
	Kind             string  `json:"kind,omitempty"`
	GatewayAPI       *toggle `json:"gatewayAPI,omitempty"`
	EnableGatewayAPI *bool   `json:"enableGatewayAPI,omitempty"`
}

// knownValues reads the user's values. The chart's schema reports one of the wrong type.
func knownValues(given sdk.ChartValues) (known values) {
	encoded, _ := sdk.Marshal(given)
	_ = sdk.Unmarshal(encoded, &known)
	return known
}

// gatewaySwitch returns the user's own choice of whether the controller uses the Gateway API, or nil.
func (v values) gatewaySwitch() *bool {
	for _, arg := range v.ExtraArgs {
		if value, isFlag := strings.CutPrefix(arg, "--enable-gateway-api"); isFlag && !strings.HasPrefix(value, "-") {
			return new(value != "=false")
		}
	}
	switch {
	case v.Config == nil:
		return nil
	case v.Config.GatewayAPI != nil:
		return &v.Config.GatewayAPI.Enabled
	}
	return v.Config.EnableGatewayAPI
}

// solvesOnGateways follows the cluster, since the controller doesn't start if it is told of an API that isn't there.
func solvesOnGateways(c *sdk.Context, given sdk.ChartValues) (bool, error) {
	if chosen := knownValues(given).gatewaySwitch(); chosen != nil {
		return *chosen, nil
	}
	facts, err := c.Facts()
	return slices.Contains(facts.APIs, "gateway.networking.k8s.io/v1"), err
}

func applyChart(c *sdk.Context, given sdk.ChartValues, gateways bool) error {
	// The package's own writes test the webhook, so the chart's Job for that is not needed.
	defaults, known := values{StartupAPICheck: &toggle{}}, knownValues(given)
	if known.InstallCRDs == nil || !*known.InstallCRDs {
		defaults.CRDs = &toggle{Enabled: true}
	}
	if gateways && known.gatewaySwitch() == nil {
		defaults.Config = &controllerConfig{APIVersion: "controller.config.cert-manager.io/v1alpha1", Kind: "ControllerConfiguration", GatewayAPI: &toggle{Enabled: true}}
	}
	chart, err := c.RenderChart(files, "upstream/chart.tgz", defaults, given)
	if err != nil {
		return err
	}
	chart.Notes = "" // they tell the user to make an issuer
	if err := c.Apply(webhookAuthorities(chart)); err != nil {
		return err
	}
	return c.ApplyChart(chart)
}

// webhookAuthorities returns the Secrets in which the webhook keeps its CA, empty. It would make them itself, but then they would outlive a removal.
func webhookAuthorities(chart *sdk.Chart) (secrets []*k8s.Secret) {
	for _, encoded := range chart.Objects {
		var object struct {
			Kind     string `json:"kind"`
			Metadata struct {
				Annotations map[string]string `json:"annotations"`
			} `json:"metadata"`
		}
		_ = sdk.Unmarshal(encoded, &object) // kpkg reports a bad one
		namespace, name, isNamed := strings.Cut(object.Metadata.Annotations["cert-manager.io/inject-ca-from-secret"], "/")
		if isNamed && object.Kind == "ValidatingWebhookConfiguration" {
			// The webhook sets this only on a Secret that it creates. Without it, the injector won't give the CA to the API server.
			injectable := map[string]string{"cert-manager.io/allow-direct-injection": "true"}
			secrets = append(secrets, &k8s.Secret{Metadata: k8s.ObjectMeta{Namespace: namespace, Name: name, Annotations: injectable}})
		}
	}
	return secrets
}
