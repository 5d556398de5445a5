package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
)

const (
	releaseAnnotation = "meta.helm.sh/release-name"
	// chartServer selects the server's objects of the prometheus-community/prometheus chart.
	chartServer = "app.kubernetes.io/name=prometheus,app.kubernetes.io/component=server"
	// operatorsServer selects the StatefulSets that the Prometheus Operator makes.
	operatorsServer = "operator.prometheus.io/name"

	besideAdvice = "to run a second Prometheus, add --set besideOthers=true"
)

// lookForOtherCopies stops a first install beside another Prometheus in the namespace, and tells of those elsewhere in the cluster.
// It lets pass the Helm release of the instance's name, for which kpkg itself asks for --adopt.
func lookForOtherCopies(c *sdk.Context, cfg config) error {
	if c.From != nil || cfg.BesideOthers {
		return nil
	}
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		for _, selector := range []string{operatorsServer, chartServer} {
			var found []addon.Object
			if err := c.List(sdk.Query{APIVersion: "apps/v1", Kind: kind, Selector: selector}, &found); err != nil {
				return err
			}
			for _, workload := range found {
				if err := refuseBeside(c, kind, workload); err != nil {
					return err
				}
			}
		}
	}
	return warnOfOthers(c)
}

func refuseBeside(c *sdk.Context, kind string, workload addon.Object) error {
	meta := workload.Metadata
	runs, release := "the namespace already runs Prometheus, as "+kind+"/"+meta.Name, meta.Annotations[releaseAnnotation]
	switch {
	case meta.Annotations[adoptedAnnotation] != "":
		return nil
	case meta.Labels[operatorsServer] != "":
		return errors.New(runs + ", which the Prometheus Operator manages; kpkg leaves that alone, and can't register targets with it\n" +
			"Give it a ServiceMonitor for what it is to scrape; or, " + besideAdvice)
	case workload.IsClouds():
		return errors.New(runs + ", which the cluster's provider manages\nUse that one; or, " + besideAdvice)
	case release == "":
		return errors.New(runs + ", which Helm didn't install\nTo keep its data, delete it, and install with --set existingClaim=CLAIM; or, " + besideAdvice)
	case kind != "Deployment":
		return errors.New(runs + " of the Helm release " + release + ", and only the chart's Deployment can be adopted\n" +
			"To keep its data, delete it, and install with --set existingClaim=CLAIM; or, " + besideAdvice)
	case release != c.Name:
		return fmt.Errorf("%s of the Helm release %s\nTo take it over with its data and config, run `kpkg install %s --name %[2]s -n %[4]s --adopt`; or, %s",
			runs, release, c.Package, c.Namespace, besideAdvice)
	}
	return nil
}

// warnOfOthers goes by what is cluster-wide, as the package can't look into other namespaces.
func warnOfOthers(c *sdk.Context) error {
	facts, err := c.Facts()
	if err != nil {
		return err
	}
	for _, known := range []struct{ group, name string }{
		{"monitoring.googleapis.com", "Google's managed Prometheus"},
		{"azmonitoring.coreos.com", "Azure's managed Prometheus"},
		{"monitoring.coreos.com", "the Prometheus Operator"},
	} {
		if slices.ContainsFunc(facts.APIs, func(api string) bool { return strings.HasPrefix(api, known.group+"/") }) {
			c.Warn("the cluster has the API of " + known.name + ", which is left alone: this Prometheus runs beside it, and reads none of its monitors or rules")
		}
	}
	var roles []addon.Object
	err = c.List(sdk.Query{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Selector: chartServer}, &roles)
	if errors.Is(err, sdk.ErrForbidden) {
		return nil
	}
	for _, role := range roles {
		release, namespace := role.Metadata.Annotations[releaseAnnotation], role.Metadata.Annotations["meta.helm.sh/release-namespace"]
		if release != "" && namespace != c.Namespace {
			c.Warn(fmt.Sprintf("the Helm release %s runs Prometheus in namespace %s; to take that over instead, run `kpkg install %s --name %[1]s -n %[2]s --adopt`",
				release, namespace, c.Package))
		}
	}
	return err
}
