package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

func (s *suite) kubectlCommand(args ...string) *exec.Cmd {
	return exec.Command(s.cluster.Kubectl, append([]string{"--kubeconfig", s.cluster.Kubeconfig, "--cache-dir", s.scratch}, args...)...)
}

// kubectl acts as the cluster's administrator, whatever a script has done to its environment.
func (s *suite) kubectl(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := s.kubectlCommand(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}

func (s *suite) mustKubectl(ts *testscript.TestScript, args ...string) string {
	out, err := s.kubectl(append([]string{"--namespace", ts.Getenv("NS")}, args...)...)
	ts.Check(err)
	return out
}

// writeKubeconfig writes a kubeconfig that stands alone, for the token's user or else the administrator.
func (s *suite) writeKubeconfig(path, namespace, token string) error {
	config, err := clientcmd.LoadFromFile(s.cluster.Kubeconfig)
	if err != nil {
		return err
	}
	if err := errors.Join(api.MinifyConfig(config), api.FlattenConfig(config)); err != nil {
		return err
	}
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	if token != "" {
		config.AuthInfos[current.AuthInfo] = &api.AuthInfo{Token: token}
	}
	return clientcmd.WriteToFile(*config, path)
}

func (s *suite) deleteNamespaces(prefix string) error {
	all, err := s.kubectl("get", "namespaces", "-o", "name")
	ours := slices.DeleteFunc(strings.Fields(all), func(name string) bool { return !strings.HasPrefix(name, "namespace/"+prefix) })
	if len(ours) > 0 {
		_, err = s.kubectl(append([]string{"delete", "--wait=false", "--ignore-not-found"}, ours...)...)
	}
	return err
}

// noRoutesLeft fails while the namespace of an earlier test, which is deleted with no wait, still has an Ingress.
// An ingress controller that a later script installs would serve it, and so could not be removed.
func (s *suite) noRoutesLeft() error {
	all, err := s.kubectl("get", "ingresses", "--all-namespaces", "-o", "jsonpath={.items[*].metadata.namespace}")
	for namespace := range strings.FieldsSeq(all) {
		if strings.HasPrefix(namespace, "e2e-") {
			return fmt.Errorf("the namespace %s still has an Ingress", namespace)
		}
	}
	return err
}

func (s *suite) user(ts *testscript.TestScript, args []string) {
	role, name := args[0], "user-"+args[0]
	if s.mustKubectl(ts, "get", "namespace", ts.Getenv("NS"), "--ignore-not-found") == "" {
		s.mustKubectl(ts, "create", "namespace", ts.Getenv("NS"))
	}
	s.mustKubectl(ts, "create", "serviceaccount", name)
	s.mustKubectl(ts, "create", "rolebinding", name, "--clusterrole", role, "--serviceaccount", ts.Getenv("NS")+":"+name)
	token := strings.TrimSpace(s.mustKubectl(ts, "create", "token", name))
	ts.Check(s.writeKubeconfig(ts.MkAbs(args[1]), ts.Getenv("NS"), token))
}

// derivedKinds follow from other objects, and change of their own accord.
var derivedKinds = []string{"events", "events.events.k8s.io", "endpoints", "endpointslices.discovery.k8s.io", "pods.metrics.k8s.io"}

func (s *suite) listKinds() (string, error) {
	all, err := s.kubectl("api-resources", "--namespaced", "--verbs=list", "-o", "name")
	kinds := slices.DeleteFunc(strings.Fields(all), func(kind string) bool { return slices.Contains(derivedKinds, kind) })
	return strings.Join(kinds, ","), err
}

// inventory lists $NS's objects as "Kind/name uid resourceVersion", but for those that every namespace has.
func (s *suite) inventory(ts *testscript.TestScript) []string {
	const format = `jsonpath={range .items[*]}{.kind}/{.metadata.name} {.metadata.uid} {.metadata.resourceVersion}{"\n"}{end}`
	var objects []string
	for line := range strings.Lines(s.mustKubectl(ts, "get", s.kinds, "-o", format)) {
		if !strings.HasPrefix(line, "ServiceAccount/default ") && !strings.HasPrefix(line, "ConfigMap/kube-root-ca.crt ") {
			objects = append(objects, strings.TrimSpace(line))
		}
	}
	return objects
}

func isRecord(object string) bool { return strings.HasPrefix(object, "Secret/kpkg.") }

type (
	snapshotKey struct{}
	snapshot    struct {
		taken   bool
		objects []string
	}
)

// snapshot waits until the controllers have come to rest, and notes what is there.
func (s *suite) snapshot(ts *testscript.TestScript, _ []string) {
	snap := ts.Value(snapshotKey{}).(*snapshot)
	snap.taken, snap.objects = true, s.inventory(ts)
	ts.Check(retry(patience, func() error {
		time.Sleep(500 * time.Millisecond)
		before := snap.objects
		snap.objects = s.inventory(ts)
		if s.mustKubectl(ts, "get", "pods", "-o", "jsonpath={.items[*].metadata.deletionTimestamp}") != "" {
			return errors.New("pods are still terminating")
		}
		return difference(before, snap.objects)
	}))
}

func (s *suite) unchanged(ts *testscript.TestScript, neg bool, args []string) {
	snap := ts.Value(snapshotKey{}).(*snapshot)
	butRecords := slices.Equal(args, []string{"-but-records"})
	if !snap.taken || len(args) > 0 && !butRecords {
		ts.Fatalf("usage, after a snapshot: unchanged [-but-records]")
	}
	before, after := slices.Clone(snap.objects), s.inventory(ts)
	if butRecords {
		before, after = slices.DeleteFunc(before, isRecord), slices.DeleteFunc(after, isRecord)
	}
	if err := difference(before, after); !neg {
		ts.Check(err)
	} else if err == nil {
		ts.Fatalf("nothing has changed")
	}
}

func (s *suite) vacant(ts *testscript.TestScript, _ []string) {
	ts.Check(retry(patience, func() error { return difference(nil, slices.DeleteFunc(s.inventory(ts), isRecord)) }))
}

func difference(before, after []string) error {
	var changes []error
	for _, object := range before {
		if !slices.Contains(after, object) {
			changes = append(changes, errors.New("was: "+object))
		}
	}
	for _, object := range after {
		if !slices.Contains(before, object) {
			changes = append(changes, errors.New("is:  "+object))
		}
	}
	return errors.Join(changes...)
}
