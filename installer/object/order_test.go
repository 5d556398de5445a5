package object

import (
	"fmt"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
)

func TestAnAggregatingRoleIsDeletedBeforeItsParts(t *testing.T) {
	role := func(name, rest string) Live {
		obj := expect.Must(Decode(fmt.Appendf(nil, `{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole","metadata":{"name":%q}%s}`, name, rest)))
		return Live{Target: Target{Resource: Resource{Group: IDOf(obj).Group, Kind: "ClusterRole"}, Name: name}, Object: obj}
	}
	tiers := InDeleteTiers([]Live{role("part", ""), role("whole", `,"aggregationRule":{}`)})
	if len(tiers) != 2 || tiers[0][0].Name != "whole" {
		t.Errorf("got %v", tiers)
	}
}
