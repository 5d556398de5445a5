package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// indexBenchmark is the case of internal/e2e's benchmarks that fetches a changed index.
const indexBenchmark = "BenchmarkIndex/fetch"

// changedIndex is the work of fetching a large index. The Go benchmark publishes it, measures kpkg and checks the result.
type changedIndex struct{}

func (changedIndex) stage(_ context.Context, b *bench) (staged, error) {
	return staged{tools: []tool{kpkg}, prepare: func(ctx context.Context, t *trial) (task, error) {
		return task{
			timed: func(int) error {
				pattern := "^" + strings.ReplaceAll(indexBenchmark, "/", "$/^") + "$"
				said, err := output(ctx, []string{"KPKG_TEST_BIN=" + b.programs[kpkg]},
					"go", "test", "./internal/e2e", "-run", "^$", "-bench", pattern, "-benchtime", "3x")
				if err == nil {
					*t.sample, err = parseBenchmark(said)
				}
				return err
			},
			finish: func() error { return nil },
		}, nil
	}}, nil
}

// parseBenchmark reads the metrics from the output of a Go benchmark with one case. Each follows its value.
func parseBenchmark(said string) (sample, error) {
	words := strings.Fields(said)
	var wall, cpu, peakMB float64
	for unit, figure := range map[string]*float64{"wall-s": &wall, "cpu-s": &cpu, "peak-MB": &peakMB} {
		i := slices.Index(words, unit)
		if i < 1 {
			return sample{}, fmt.Errorf("%s reported no %s:\n%s", indexBenchmark, unit, said)
		}
		var err error
		*figure, err = strconv.ParseFloat(words[i-1], 64)
		if err != nil {
			return sample{}, err
		}
	}
	const second = float64(time.Second)
	return sample{wall: time.Duration(wall * second), cpu: time.Duration(cpu * second), peakKiB: int64(peakMB * 1e6 / 1024)}, nil
}
