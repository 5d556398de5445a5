package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestGeneratedTypesAreCurrent(t *testing.T) {
	files, err := generate(groups)
	if err != nil || len(files) != len(groups) {
		t.Fatalf("%d files, %v", len(files), err)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join("../../../sdk/k8s", name)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is stale (%v): run go generate ./sdk/...", name, err)
		}
	}
}
