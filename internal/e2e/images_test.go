package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rogpeppe/go-internal/testscript"
)

// pushImages builds stand-ins that the cluster doesn't start with. On a new machine it downloads their programs.
func pushImages(root string, names []string) error {
	if os.Getenv("KPKG_TEST_KUBECONFIG") != "" {
		return nil // such a cluster pulls the official ones
	}
	output, err := exec.Command(filepath.Join(root, "internal", "testcluster", "cluster"), append([]string{"images"}, names...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("building the images %v: %w\n%s", names, err, output)
	}
	return nil
}

func (s *suite) images(ts *testscript.TestScript, names []string) {
	ts.Check(pushImages(s.root, names))
}

func (s *site) pushImages(names ...string) {
	s.t.Helper()
	if err := pushImages(s.root, names); err != nil {
		s.t.Fatal(err)
	}
}
