package hooks

import "testing"

// A native program that is refused memory dies this way only now and then, so TestRuntimes can't be relied on to meet it.
func TestSegmentationFaults(t *testing.T) {
	for frame, want := range map[string]string{
		"runtime.(*spanQueue).tryDrain(0x64700000400?, 0x43a165?, 0x635548?)": "ran out of memory",
		"runtime.memmove()": "panicked",
	} {
		c := &conversation{name: "demo"}
		c.log.write([]byte("SIGSEGV: segmentation violation\nPC=0x4319dd m=3 sigcode=1 addr=0x0\n\ngoroutine 0 [idle]:\n" + frame +
			"\n\tfile.go:520\n\ngoroutine 1 [runnable]:\nmain.main()\n\tmain.go:93\n\nrax 0x0\nrbx 0x0\nrip 0x4319dd\ncs 0x33\nfs 0x0\ngs 0x0\n"))
		wantError(t, c.explainExit(exitError("exit status 2")), want, "SIGSEGV", "main.main")
	}
}
