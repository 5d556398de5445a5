// Package addon holds what the base packages for a cluster's add-ons share.
package addon

import (
	"errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
)

// The annotations by which an object names its Helm release.
const (
	helmName      = "meta.helm.sh/release-name"
	helmNamespace = "meta.helm.sh/release-namespace"
)

// Object is what tells one copy of an add-on from another. It is far smaller than a workload's whole type.
type Object struct {
	Metadata struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
}

// IsClouds reports whether the cluster's provider keeps the object as it wants it, and so would undo any change.
func (o Object) IsClouds() bool {
	return protocol.ManagedByCloud(o.Metadata.Labels)
}

// RefuseOtherCopy stops a first install if the add-on runs already: if, in any namespace, a Deployment matches one of the label selectors.
// A copy that this instance could adopt passes, as kpkg itself then asks for --adopt. That is a Helm release of the
// instance's name and namespace, or a Deployment in its namespace that neither Helm nor a cloud manages and that is called own.
func RefuseOtherCopy(c *sdk.Context, own string, selectors ...string) error {
	found, err := copies(c, selectors)
	for _, deployment := range found {
		if err := refuse(c, own, deployment); err != nil {
			return err
		}
	}
	return err
}

// copies returns the Deployments of any namespace that match a selector. It finds none for an upgrade, or with no cluster.
func copies(c *sdk.Context, selectors []string) ([]Object, error) {
	if c.From != nil {
		return nil, nil
	}
	facts, err := c.Facts()
	if err != nil || facts.Offline {
		return nil, err
	}
	var all []Object
	for _, selector := range selectors {
		var found []Object
		err := c.List(sdk.Query{APIVersion: "apps/v1", Kind: "Deployment", Namespace: sdk.AllNamespaces, Selector: selector}, &found)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func refuse(c *sdk.Context, own string, deployment Object) error {
	meta := deployment.Metadata
	runs := "the cluster already runs " + c.Package + ", as the Deployment " + meta.Name + " in namespace " + meta.Namespace
	release, namespace := meta.Annotations[helmName], meta.Annotations[helmNamespace]
	switch {
	case deployment.IsClouds():
		return errors.New(runs + ", which its provider manages\nThere is nothing to install: packages that need it use that one")
	case release == c.Name && namespace == c.Namespace, release == "" && meta.Name == own && meta.Namespace == c.Namespace:
		return nil
	case release != "":
		return errors.New(runs + ", of the Helm release " + release + "\nPackages that need it use that one. To take it over, run `kpkg install " +
			c.Package + " --name " + release + " -n " + namespace + " --adopt`")
	}
	return errors.New(runs + "\nPackages that need it use that one. To replace it, remove it first")
}
