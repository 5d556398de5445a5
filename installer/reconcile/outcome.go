package reconcile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/apart"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// Result is what has become of one instance in a sync.
type Result string

// The results.
const (
	// Changed is for an instance that was installed, changed, taken over or removed.
	Changed   Result = "changed"
	Unchanged Result = "unchanged"
	Failed    Result = "failed"
	// Skipped is for an instance that is not at fault, and was not synced all the same.
	Skipped Result = "skipped"
	// Planned is for a change that has only been shown.
	Planned Result = "planned"
)

func (r Result) leftOut() bool { return r == Failed || r == Skipped }

// Outcome is a sync's last word on one instance.
type Outcome struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Result    Result `json:"result"`
	// Reason says why it has failed, or was skipped. It holds no secret, and may have several lines.
	Reason string `json:"reason,omitempty"`
	// Transaction is the one that has changed it, or has tried to.
	Transaction string    `json:"transaction,omitempty"`
	Key         state.Key `json:"-"`
}

// Tally gathers the outcomes of one sync, which plans again after each hop of a route and after a failure. Its zero value is ready.
type Tally struct {
	outcomes []Outcome
	// settled holds the instances that no further plan is to touch.
	settled map[state.Key]bool
	planned map[state.Key]bool
}

// Settled is what a plan takes as given, from earlier in the same command.
type Settled struct {
	// Outcomes are those of the instances that are not planned again.
	Outcomes []Outcome
	// Planned holds the instances whose objects a plan has shown. If they are left out now, they still want none of another's.
	Planned map[state.Key]bool
}

// Outcomes returns one for each instance so far. It is never nil.
func (t *Tally) Outcomes() []Outcome { return append([]Outcome{}, t.outcomes...) }

// Settled returns what the next plan is to take as given.
func (t *Tally) Settled() Settled {
	return Settled{Outcomes: slices.DeleteFunc(t.Outcomes(), func(o Outcome) bool { return !t.settled[o.Key] }), Planned: maps.Clone(t.planned)}
}

// Settle notes an outcome that no further plan is to change.
func (t *Tally) Settle(o Outcome) { t.put(o, true) }

func (t *Tally) put(o Outcome, settles bool) {
	if t.settled == nil {
		t.settled = map[state.Key]bool{}
	}
	switch i := t.index(o.Key); {
	case t.settled[o.Key]:
		return
	case i < 0:
		t.outcomes = append(t.outcomes, o)
	case o.Result == Unchanged && t.outcomes[i].Result == Changed:
	default:
		t.outcomes[i] = o
	}
	t.settled[o.Key] = settles
}

func (t *Tally) index(key state.Key) int {
	return slices.IndexFunc(t.outcomes, func(o Outcome) bool { return o.Key == key })
}

// Planned takes in a plan.
func (t *Tally) Planned(p *Plan) {
	// What an earlier plan wanted, and this one doesn't, was only for another instance's sake.
	t.outcomes = slices.DeleteFunc(t.outcomes, func(o Outcome) bool {
		return o.Result == Planned && !slices.ContainsFunc(p.Outcomes, func(now Outcome) bool { return now.Key == o.Key })
	})
	for _, o := range p.Outcomes {
		t.put(o, o.Result == Failed)
		if !o.Result.leftOut() && len(p.Routes) == 0 {
			t.planned = collect.With(t.planned, o.Key, true)
		}
	}
}

// Ran takes in what the run of a plan has done. Ended says that it came to its end, though some instances may have failed.
// It reports whether a failure has stopped others, which another plan may bring through.
func (t *Tally) Ran(p *Plan, fates map[state.Key]apart.Fate, ended bool) (again bool) {
	var someFailed, someStopped bool
	// Between hops an instance may have to move again.
	isLast := len(p.Routes) == 0
	for _, o := range p.Outcomes {
		if o.Result.leftOut() {
			continue
		}
		fate := fates[o.Key]
		o.Transaction = fate.Transaction
		switch {
		case fate.End == apart.Committed:
			o.Result = Changed
			t.put(o, isLast)
		case fate.End == apart.Failed:
			o.Result, o.Reason = Failed, withoutName(o.Key, fate.Err.Error())
			t.put(o, true)
			someFailed = true
		case fate.Culprit != state.Key{}:
			o.Result, o.Reason = Skipped, fmt.Sprintf(stoppedBy[fate.End], fate.Culprit.From(o.Namespace))
			t.put(o, fate.End == apart.Unfinished)
			someStopped = someStopped || fate.End != apart.Unfinished
		case !ended || !isLast:
		case o.Result == Planned:
			o.Result = Changed // with no transaction, as when it is taken over
			t.put(o, true)
		default:
			t.put(o, true)
		}
	}
	// Each further plan is without one more instance, so they come to an end.
	return someFailed && someStopped
}

var stoppedBy = map[apart.End]string{
	apart.NotBegun:   "it waits for %s, which failed",
	apart.Undone:     "it was undone with %s, which failed",
	apart.Unfinished: "it is left unfinished with %s, which failed",
}

// Abandon gives up on the changes that were planned, and have not been made.
func (t *Tally) Abandon(reason string) {
	for i, o := range t.outcomes {
		if o.Result == Planned {
			t.outcomes[i].Result, t.outcomes[i].Reason = Skipped, reason
		}
	}
}

// Err returns the reasons of the failures as one error, or nil. A reason that several share is given once.
func (t *Tally) Err() error {
	const most = 20
	var reasons []string
	names := map[string][]string{}
	for _, o := range t.outcomes {
		if o.Result != Failed {
			continue
		}
		if names[o.Reason] == nil {
			reasons = append(reasons, o.Reason)
		}
		names[o.Reason] = append(names[o.Reason], t.label(o))
	}
	var errs []error
	for _, reason := range reasons[:min(most, len(reasons))] {
		who := strings.Join(names[reason], ", ")
		if !strings.HasPrefix(reason, who+" ") {
			reason = who + ": " + reason
		}
		errs = append(errs, errors.New(reason))
	}
	if len(reasons) > most {
		errs = append(errs, fmt.Errorf("%d more have failed: -o json lists them all", len(reasons)-most))
	}
	return errors.Join(errs...)
}

// label has the namespace only where the name isn't enough.
func (t *Tally) label(o Outcome) string {
	if slices.ContainsFunc(t.outcomes, func(other Outcome) bool { return other.Name == o.Name && other.Key != o.Key }) {
		return o.Namespace + "/" + o.Name
	}
	return o.Name
}

// withoutName takes an instance's label, in either form, off the start of a message.
func withoutName(key state.Key, text string) string {
	return strings.TrimPrefix(strings.TrimPrefix(text, key.String()+": "), key.Name+": ")
}
