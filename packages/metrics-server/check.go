package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
)

const (
	apiServiceName = "v1beta1.metrics.k8s.io"
	// timeForFirstFigures allows a new node two scrapes, at the program's default of one a minute.
	timeForFirstFigures = 3 * time.Minute
	// These cover about as long.
	polls, diagnoses = 8, 6
)

var pollInterval = 2 * time.Second

type condition struct {
	Type    string    `json:"type"`
	Status  string    `json:"status"`
	Message string    `json:"message"`
	Since   time.Time `json:"lastTransitionTime"`
}

type status struct {
	Conditions []condition `json:"conditions"`
}

// condition returns the zero condition for one that is missing.
func (s status) condition(name string) condition {
	for _, c := range s.Conditions {
		if c.Type == name {
			return c
		}
	}
	return condition{}
}

type objectName struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

type apiService struct {
	Spec struct {
		Service objectName `json:"service"`
	} `json:"spec"`
	Status status `json:"status"`
}

func getAPIService(c *sdk.Context) (api apiService, err error) {
	err = c.Get(sdk.Ref{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Name: apiServiceName}, &api)
	return api, err
}

// readyNodes names those that have been ready for at least a time.
func readyNodes(c *sdk.Context, atLeast time.Duration) ([]string, error) {
	var nodes []struct {
		Metadata objectName `json:"metadata"`
		Status   status     `json:"status"`
	}
	err := c.List(sdk.Query{APIVersion: "v1", Kind: "Node"}, &nodes)
	var names []string
	for _, node := range nodes {
		ready := node.Status.condition("Ready")
		if ready.Status == "True" && (atLeast == 0 || time.Since(ready.Since) >= atLeast) {
			names = append(names, node.Metadata.Name)
		}
	}
	return names, err
}

// measuredNodes asks the API as `kubectl top nodes` does. An idle node may use no CPU to speak of, but none uses no memory.
func measuredNodes(c *sdk.Context) ([]string, error) {
	// A server with no figures soon stops being ready. A request would then be retried for some seconds, in vain.
	api, err := getAPIService(c)
	if err != nil || api.Status.condition("Available").Status != "True" {
		return nil, err
	}
	var figures []struct {
		Metadata objectName `json:"metadata"`
		Usage    struct {
			CPU    string `json:"cpu"`
			Memory string `json:"memory"`
		} `json:"usage"`
	}
	err = c.List(sdk.Query{APIVersion: "metrics.k8s.io/v1beta1", Kind: "NodeMetrics"}, &figures)
	if errors.Is(err, sdk.ErrFailed) {
		return nil, nil // it has gone down just now
	}
	var names []string
	for _, node := range figures {
		if node.Usage.CPU != "" && node.Usage.Memory != "" && node.Usage.Memory != "0" {
			names = append(names, node.Metadata.Name)
		}
	}
	return names, err
}

// awaitFigures gives a new server time. Figures for pods can make it ready, while those for a node take two scrapes.
// `kpkg verify` asks how things are now, and must get a verdict without --run-jobs, so it doesn't wait.
func awaitFigures(c *sdk.Context) ([]string, error) {
	measured, err := measuredNodes(c)
	if c.Verifying {
		return measured, err
	}
	for i := 0; i < polls && err == nil && len(measured) == 0; i++ {
		time.Sleep(pollInterval)
		measured, err = measuredNodes(c)
	}
	// A program may sleep no longer. A Job both passes the time and finds out whether waiting is in vain.
	for i := 0; i < diagnoses && err == nil && len(measured) == 0; i++ {
		problem := findProblem(c)
		measured, err = measuredNodes(c)
		if problem != nil && len(measured) == 0 {
			return nil, problem
		}
	}
	return measured, err
}

func check(c *sdk.Context, _ config) error {
	advice := fmt.Sprintf("\nThe usual cause is a kubelet's certificate that is self-signed or has expired. For the kubelets' errors and their remedies, run `kpkg run %s diagnose`", c.Name)
	api, err := getAPIService(c)
	if err != nil {
		return err
	}
	available := api.Status.condition("Available")
	if available.Status != "True" {
		return errors.New("the API metrics.k8s.io has no figures: " + available.Message + advice)
	}
	measured, err := awaitFigures(c)
	if err != nil {
		return err
	}
	if len(measured) == 0 {
		return errors.New("the API metrics.k8s.io has figures for no node" + advice)
	}
	missing, err := unmeasuredNodes(c, measured)
	if err != nil || len(missing) == 0 {
		return err
	}
	// One bad node is no reason to take the figures of the others away.
	gap := "there are no figures for " + nameNodes(missing) + advice
	if c.Verifying {
		return errors.New(gap)
	}
	c.Warn(gap)
	return nil
}

// unmeasuredNodes names those that should have figures by now, unless the server is told to look only at some.
func unmeasuredNodes(c *sdk.Context, measured []string) ([]string, error) {
	server, err := addon.InstalledServer(c, containerName)
	if err != nil {
		return nil, err
	}
	if _, selects := addon.Flag(server.Main.Args, "node-selector"); selects {
		return nil, nil
	}
	nodes, err := readyNodes(c, timeForFirstFigures)
	return slices.DeleteFunc(nodes, func(node string) bool { return slices.Contains(measured, node) }), err
}
