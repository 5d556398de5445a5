// Package gcpace has garbage collected as often as that is cheap, in the program that imports it.
//
// Go lets the heap double between collections. That is needlessly often for a short command's few megabytes,
// and too seldom for a heap of files and manifests, which have no pointers and so cost nothing to mark.
package gcpace

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

const (
	usualHeadroom = 24 << 20
	spareHeadroom = 6 << 20
	// leastHeap is Go's own least goal for the heap, which it scales by the percentage too.
	leastHeap = 4 << 20
)

var sparing atomic.Bool

// SpareMemory has garbage collected sooner from the next collection on, for a command whose peak matters more than its CPU time.
func SpareMemory() { sparing.Store(true) }

// The pace is set at once, as other packages' initialisation would bring on a collection, and again after each one. A user's GOGC stands.
func init() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
}

func adjust(struct{}) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	debug.SetGCPercent(percent(heap[0].Value.Uint64(), heap[1].Value.Uint64(), sparing.Load()))
	runtime.AddCleanup(new([32]byte), adjust, struct{}{})
}

// percent returns the growth to allow a live heap, of which some bytes must be scanned for pointers.
func percent(live, scannable uint64, spare bool) int {
	headroom := max(usualHeadroom, min(scannable, live)*3/4, live/4)
	if spare {
		headroom = max(spareHeadroom, live/4)
	}
	return int(100 * headroom / max(live, leastHeap))
}
