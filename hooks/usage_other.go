//go:build !linux

package hooks

import "time"

// threadCPU makes do with the processor time of all of kpkg, which is never less.
func threadCPU() func() time.Duration { return processCPU }

// usageOfProcess has all the time count for which a native program is waited for.
func usageOfProcess(int) func() usage {
	return func() usage { return usage{asleep: true} }
}
