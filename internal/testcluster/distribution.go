package testcluster

import (
	"os"
	"path/filepath"
)

// Distribution returns the program of the Distribution registry, which is among the tools of
// the cluster that `make cluster` starts. A cluster of the user's own has none.
func (c Cluster) Distribution() (string, error) {
	kubectl, err := os.Readlink(c.Kubectl) // TOOLS/conda/bin/kubectl
	if err != nil {
		return "", err
	}
	program := filepath.Join(kubectl, "..", "..", "..", "deb", "usr", "bin", "docker-registry")
	_, err = os.Stat(program)
	return program, err
}
