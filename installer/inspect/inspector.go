// Package inspect looks at installed instances outside any transaction: their status, their drift and their checks. It also repairs them.
package inspect

import (
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/secret"
)

// Inspector serves one command.
type Inspector struct {
	Store    *instance.Store
	Client   cluster.Client
	Programs effects.Loader
	Report   event.Reporter
	Options  Options
}

// Options are the user's choices for a check or a repair.
type Options struct {
	// Timeout bounds each wait.
	Timeout time.Duration
	NoWait  bool
	// Recreate lets a repair delete and make anew an object whose immutable field differs.
	Recreate bool
	// RunJobs lets a check run its Jobs. It otherwise may write nothing.
	RunJobs bool
}

// withOwnRedactor returns an inspector that knows no secret yet, so that a long-lived process doesn't gather those of every instance.
func (in Inspector) withOwnRedactor() Inspector {
	store := *in.Store
	store.Redactor = &secret.Redactor{}
	in.Store, in.Report.Redactor = &store, store.Redactor
	return in
}
