package cluster

import (
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

func TestSCCOfANamespace(t *testing.T) {
	for _, test := range []struct {
		users, groups, runLevel string
		want                    protocol.NamespaceSCC
	}{
		{},
		{users: "1000650000/10000", want: protocol.NamespaceSCC{UID: 1000650000, FSGroup: 1000650000}},
		{users: "5000-5999", groups: "7000/10,9000/10", want: protocol.NamespaceSCC{UID: 5000, FSGroup: 7000}},
		{users: "5000/1", runLevel: "1", want: protocol.NamespaceSCC{UID: 5000, FSGroup: 5000, Exempt: true}},
		{users: "-5/10", groups: "many"},
		{users: "99999999999/10"},
	} {
		namespace := &object.Object{}
		namespace.SetAnnotations(map[string]string{"openshift.io/sa.scc.uid-range": test.users, "openshift.io/sa.scc.supplemental-groups": test.groups})
		namespace.SetLabels(map[string]string{"openshift.io/run-level": test.runLevel})
		if got := sccOf(namespace); got != test.want {
			t.Errorf("%+v gave %+v", test, got)
		}
	}
}
