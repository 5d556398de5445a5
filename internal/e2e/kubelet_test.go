package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/rogpeppe/go-internal/testscript"
)

// kubeletCertificate restarts the test cluster's kubelet with another certificate, until the script ends.
func (s *suite) kubeletCertificate(ts *testscript.TestScript, args []string) {
	show := func(kind string) error {
		output, err := exec.Command(filepath.Join(s.root, "internal", "testcluster", "cluster"), "kubelet-cert", kind).CombinedOutput()
		if err != nil {
			return fmt.Errorf("giving the kubelet its %s certificate: %w\n%s", kind, err, output)
		}
		return nil
	}
	ts.Defer(func() {
		if err := show("signed"); err != nil {
			ts.Logf("deferred: %v", err)
		}
	})
	ts.Check(show(args[0]))
}
