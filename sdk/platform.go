package sdk

import (
	"slices"
	"strings"
)

// Platform is what a cluster demands of the pods in the instance's namespace. The workloads of
// sdk/kube follow it by themselves. Its zero value is a cluster that demands nothing.
type Platform struct {
	// AssignsIDs says that a pod doesn't choose its user and fsGroup, as under OpenShift's restricted-v2.
	// It runs in group 0, as a user that its image's /etc/passwd lacks.
	AssignsIDs bool
	// UID and FSGroup are the assigned IDs if a pod must name them itself, and 0 if the cluster fills them in.
	UID, FSGroup int64
	// Istio says that pods may get Istio's proxy, without which they can't reach the network.
	Istio bool
}

// Adapter is an object or a [Group] that fits itself to the cluster.
type Adapter interface {
	// Adapt is called each time that it is applied or run, before it is encoded.
	Adapt(c *Context) error
}

// Platform derives the cluster's demands from its [Facts]. The answer stays the same for the whole run.
func (c *Context) Platform() (Platform, error) {
	if c.platform == nil {
		if _, err := c.Facts(); err != nil {
			return Platform{}, err
		}
	}
	return *c.platform, nil
}

// sccExemptNamespaces are those in which OpenShift neither checks nor assigns a pod's IDs, whatever their labels.
var sccExemptNamespaces = []string{"default", "kube-public", "kube-system", "openshift", "openshift-infra", "openshift-node"}

func platformOf(facts Facts, namespace string) Platform {
	serves := func(group string) bool {
		return slices.ContainsFunc(facts.APIs, func(api string) bool { return strings.HasPrefix(api, group+"/") })
	}
	platform, scc := Platform{Istio: serves("networking.istio.io")}, facts.SCC
	if serves("security.openshift.io") {
		// The range is not used here: a new namespace has none yet in the plan, and some users can't read it.
		platform.AssignsIDs = !scc.Exempt && !slices.Contains(sccExemptNamespaces, namespace)
	} else if scc.UID != 0 {
		// With a range and no OpenShift, as in a namespace restored from there, nothing may fill the IDs in.
		platform.AssignsIDs, platform.UID, platform.FSGroup = true, scc.UID, scc.FSGroup
	}
	return platform
}
