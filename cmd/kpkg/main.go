// Command kpkg is dnf for Kubernetes. Linked as kubectl-kpkg or kubectl-install, it is a kubectl plugin.
package main

import (
	"os"

	"kpkg.dev/kpkg/charts/engine"
	"kpkg.dev/kpkg/cmd"
	"kpkg.dev/kpkg/hooks"
	_ "kpkg.dev/kpkg/internal/gcpace" // paces the garbage collector
)

func main() {
	engine.ServeIfWorker()
	hooks.ServeIfWorker()
	os.Exit(cmd.Main(os.Args, os.Stdin, os.Stdout, os.Stderr))
}
