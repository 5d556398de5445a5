// Command kpkg is dnf for Kubernetes. Linked as kubectl-kpkg or kubectl-install, it is a kubectl plugin.
package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"kpkg.dev/kpkg/cmd"
)

// startupGCPercent puts the first garbage collection at a heap of 32 MB, where Go's default is 4 MB.
const startupGCPercent = 800

func main() {
	if os.Getenv("GOGC") == "" {
		delayFirstCollection()
	}
	os.Exit(cmd.Main(os.Args, os.Stdin, os.Stdout, os.Stderr))
}

// delayFirstCollection spares a short command the collections that would run while a program is
// being loaded, and free little. After the first collection the usual pace returns.
func delayFirstCollection() {
	usual := debug.SetGCPercent(startupGCPercent)
	// The sentinel holds a pointer so that the runtime doesn't batch it with other small objects.
	sentinel := new(*byte)
	runtime.AddCleanup(sentinel, func(percent int) { debug.SetGCPercent(percent) }, usual)
}
