package hooks

import (
	"runtime"
	"testing"
	"time"
)

func TestThreadCPULeavesOutOtherThreadsAndWaiting(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own := threadCPU()
	before, done := own(), make(chan struct{})
	const work = 100 * time.Millisecond
	go func() {
		defer close(done)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		other := threadCPU()
		for began := other(); other()-began < work; {
			continue
		}
	}()
	<-done
	if used := own() - before; used > work/2 {
		t.Errorf("a thread that waited used %s", used)
	}
}
