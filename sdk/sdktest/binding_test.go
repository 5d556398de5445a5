package sdktest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/sdktest"
)

type scrapeRequest struct {
	Path string `json:"path"`
}

func TestAProviderSeesWhoAsksForWhat(t *testing.T) {
	var seen []string
	note := func(_ *sdk.Context, _ struct{}, b sdk.Binding) error {
		var request scrapeRequest
		err := sdk.ReadRequest(b, &request)
		seen = append(seen, fmt.Sprint(b.Dependent, " ", b.Namespace, "/", b.Instance, request.Path))
		return err
	}
	in := sdktest.New(t, sdk.Package[struct{}]{Install: func(*sdk.Context, struct{}) error { return nil }, Bind: note, Unbind: note})
	if err := errors.Join(in.Install(nil), in.Bind("shop", nil)); err != nil {
		t.Fatal(err)
	}
	remote, err := in.BindWith(sdktest.Dependent{Name: "shop", Namespace: "team-a", Request: scrapeRequest{"/metrics"}}, nil)
	if err := errors.Join(err, in.Unbind(sdk.Binding{Dependent: remote.Dependent})); err != nil {
		t.Fatal(err)
	}
	const ofTeam = "shop-team-a-ns6b3e3555a728f872 team-a/shop/metrics"
	if got, want := strings.Join(seen, "; "), "shop test/shop; "+ofTeam+"; "+ofTeam; got != want {
		t.Errorf("the program saw %s, want %s", got, want)
	}
	if _, err := in.BindWith(sdktest.Dependent{Name: "odd", Request: []int{1}}, nil); err == nil || !strings.Contains(err.Error(), "the request of odd") {
		t.Errorf("a request of another shape gives the error %v", err)
	}
}

func TestADependentSendsOneRequest(t *testing.T) {
	paths := []string{"/metrics"}
	in := sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
		for _, path := range paths {
			if _, err := c.BindWith("metrics", scrapeRequest{path}); err != nil && !errors.Is(err, sdk.ErrNotFound) {
				return err
			}
		}
		return nil
	}})
	var sent scrapeRequest
	if err := in.Install(nil); err != nil || in.Requested("metrics", &sent) {
		t.Fatalf("with no provider, it has sent %v, and ended with %v", sent, err)
	}
	in.Dependencies["metrics"] = sdktest.Values{}
	if err := in.Install(nil); err != nil || !in.Requested("metrics", &sent) || sent.Path != "/metrics" {
		t.Fatalf("it has sent %v, and ended with %v", sent, err)
	}
	paths = append(paths, "/more")
	if err := in.Install(nil); err == nil || !strings.Contains(err.Error(), "twice, with different requests") {
		t.Errorf("two requests give the error %v", err)
	}
}
