package sdk

import (
	"runtime"
	"runtime/debug"
)

// deferFirstCollection lets the heap grow to 32 MB, in place of 4, before garbage is first collected. Most runs end sooner.
// A collection is slow in an interpreter, and it reads the time of day, after which kpkg can't reuse a run's transcript.
func deferFirstCollection() {
	usual := debug.SetGCPercent(800)
	// A cleanup would add 15 KB to every program.
	runtime.SetFinalizer(new([32]byte), func(*[32]byte) { debug.SetGCPercent(usual) })
}
