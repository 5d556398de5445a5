package sdk

import (
	"runtime"
	"runtime/debug"
)

// deferFirstCollection lets the heap grow to so many bytes, in place of 4 MB, before garbage is first collected. Most runs end sooner.
// A collection is slow in an interpreter, and it reads the time of day, after which kpkg can't reuse a run's transcript.
func deferFirstCollection(heapBytes int) {
	const usualHeap, usualPercent = 4 << 20, 100
	debug.SetGCPercent(heapBytes / (usualHeap / usualPercent))
	// A cleanup would add 15 KB to every program.
	runtime.SetFinalizer(new([32]byte), func(*[32]byte) { debug.SetGCPercent(usualPercent) })
}
