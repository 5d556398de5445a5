package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

const (
	// preflightPort is free also on the node's network, where the server and the kubelet have theirs.
	preflightPort = "14443"
	// The first requests are spread over up to 4 s, and one that gets no answer is given up after 10 s.
	secondsToSeeCertificates = 7
	secondsToSeeTimeouts     = 17
)

// scrapeFailures holds metrics-server's errors by the name of the node.
type scrapeFailures map[string]string

// tryKubelets runs metrics-server for some seconds, and reads its log.
//
// The program has no flag to end after one round, and its image has no shell. So a liveness probe that must fail
// has the kubelet stop it, counting from the moment at which it serves, when it has begun to scrape.
func tryKubelets(c *sdk.Context, server addon.Server, seconds int32) (failures scrapeFailures, known bool, err error) {
	c.Progress("trying the kubelets in a Job, which a failing liveness probe ends on purpose")
	result, err := server.Preflight(c, func(container *k8s.Container) {
		probe := func(path string, attempts int32) *k8s.Probe {
			get := &k8s.HTTPGetAction{Scheme: "HTTPS", Port: preflightPort, Path: path}
			return &k8s.Probe{HTTPGet: get, PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: attempts}
		}
		container.Args = addon.SetFlag(addon.SetFlag(container.Args, "secure-port", preflightPort), "logging-format", "text")
		container.StartupProbe, container.LivenessProbe = probe("/livez", 120), probe("/end-of-preflight", seconds)
	})
	if !result.Known() {
		return nil, false, err
	}
	failures = readScrapeFailures(result.Text())
	if len(failures) > 0 && errors.Is(err, sdk.ErrFailed) {
		err = nil
	}
	return failures, true, err
}

// readScrapeFailures takes lines such as: E0101 … scraper.go:149] "Failed to scrape node" err="…" node="worker-1"
func readScrapeFailures(log string) scrapeFailures {
	failures := scrapeFailures{}
	for line := range strings.Lines(log) {
		if strings.Contains(line, `"Failed to scrape node`) {
			failures[logField(line, "node")] = logField(line, "err")
		}
	}
	return failures
}

func logField(line, key string) string {
	_, rest, _ := strings.Cut(line, `" `+key+"=")
	quoted, _ := strconv.QuotedPrefix(rest) // a field that is missing reads as empty
	value, _ := strconv.Unquote(quoted)
	return value
}

// ofCertificates keeps the kubelets whose certificate is refused, and those that have none yet,
// which end the handshake with an internal error until their signing request is approved.
func (f scrapeFailures) ofCertificates() scrapeFailures {
	kept := maps.Clone(f)
	maps.DeleteFunc(kept, func(_, reason string) bool {
		return !strings.Contains(reason, "x509: ") && !strings.Contains(reason, "tls: internal error")
	})
	return kept
}

// describe names the nodes, with the error of the first.
func (f scrapeFailures) describe() string {
	nodes := slices.Sorted(maps.Keys(f))
	return nameNodes(nodes) + ": " + f[nodes[0]]
}

func nameNodes(names []string) string {
	if len(names) == 1 {
		return "node " + names[0]
	}
	return fmt.Sprintf("node %s and %d more", names[0], len(names)-1)
}

const certificateAdvice = `A kubelet signs its own certificate unless told otherwise, as under kubeadm and kind. Do one of these:
  - Have the cluster sign them: set serverTLSBootstrap: true in each kubelet's config, restart it, and approve its request in ` + "`kubectl get csr`" + `
  - If another CA signs them, with the nodes' addresses: --set-file kubeletCA=ca.crt
  - On a cluster for tests, don't verify them: --set kubeletInsecureTLS=true`

func (f scrapeFailures) explainCertificates() string {
	return "metrics-server can't verify the certificate of the kubelet on " + f.describe() + "\n" + certificateAdvice
}

// preflight stops a change after which the server would never get ready, as it could verify no kubelet.
// Other faults are left to the real pod, which network policies and patches may treat better than the Job.
func preflight(c *sdk.Context, server addon.Server) error {
	failures, known, err := tryKubelets(c, server, secondsToSeeCertificates)
	if errors.Is(err, sdk.ErrFailed) {
		c.Warn("couldn't try the kubelets' certificates: " + err.Error())
		return nil
	}
	refused := failures.ofCertificates()
	if err != nil || !known || len(refused) == 0 {
		return err
	}
	nodes, err := readyNodes(c, 0)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(nodes, func(node string) bool { return refused[node] == "" }) {
		c.Warn(refused.explainCertificates())
		return nil
	}
	return errors.New(refused.explainCertificates())
}

func diagnose(c *sdk.Context, _ config, args []string) error {
	if len(args) > 0 {
		return errors.New("diagnose takes no arguments")
	}
	if err := findProblem(c); err != nil {
		return err
	}
	c.Note("No request to a kubelet failed.")
	return nil
}

// findProblem explains why a kubelet gives the installed server no figures, if one doesn't.
func findProblem(c *sdk.Context) error {
	server, err := addon.InstalledServer(c, containerName)
	if err != nil {
		return err
	}
	failures, _, err := tryKubelets(c, server, secondsToSeeTimeouts)
	refused := failures.ofCertificates()
	switch {
	case err != nil:
		return err
	case len(refused) > 0:
		return errors.New(refused.explainCertificates())
	case len(failures) > 0:
		return errors.New("metrics-server gets no figures from the kubelet on " + failures.describe() +
			"\nPods must be able to reach each kubelet's port, and kubelets must accept service account tokens (authentication.webhook.enabled)")
	}
	return nil
}
