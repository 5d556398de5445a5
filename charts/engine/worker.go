package engine

import (
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"kpkg.dev/kpkg/charts/rendering"
)

const (
	workerArgument = "__render-chart"
	// outOfMemory is also what Go's runtime says.
	outOfMemory   = "out of memory"
	maxStackBytes = 128 << 20
)

// ServeIfWorker renders a chart and exits, if an [Engine] has started this process. Otherwise it returns at once.
func ServeIfWorker() {
	if len(os.Args) != 2 || os.Args[1] != workerArgument {
		return
	}
	// Ctrl-C reaches the whole process group, and what it means is for the parent to say.
	signal.Ignore(os.Interrupt)
	// Helm's warnings quote values, which may be secret.
	log.SetOutput(io.Discard)
	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	var j job
	if in.Decode(&j) != nil {
		os.Exit(1)
	}
	go enforceMemoryLimit(j.Limits.MemoryBytes)

	answers := make(chan answer)
	go func() {
		for {
			var a answer
			// The pipe closes when the parent dies, however it does.
			if in.Decode(&a) != nil {
				os.Exit(1)
			}
			answers <- a
		}
	}()
	result, err := render(j.Request, j.Limits, func(lookup rendering.Lookup) json.RawMessage {
		_ = out.Encode(report{Lookup: &lookup}) // if the parent is gone, the reader ends the process
		return (<-answers).Found
	})
	outcome := report{Result: result}
	if err != nil {
		outcome = report{Error: err.Error()}
	}
	if out.Encode(outcome) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// enforceMemoryLimit works on every platform, which no resource limit does.
func enforceMemoryLimit(bytes int) {
	debug.SetMaxStack(maxStackBytes)
	debug.SetMemoryLimit(int64(bytes / 2))
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for range time.Tick(5 * time.Millisecond) {
		metrics.Read(heap)
		if heap[0].Value.Uint64() > uint64(bytes) {
			fmt.Fprintln(os.Stderr, outOfMemory)
			os.Exit(1)
		}
	}
}
