package pull

import (
	"context"
	"fmt"
	"sync"
	"time"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/source"
)

// longestBackoff bounds the wait before a failed commit is tried again.
const longestBackoff = time.Hour

// Loop syncs one source on an interval.
type Loop struct {
	Interval time.Duration
	PlanOnly bool
	Store    Store
	// Fetch returns the revision that the source has now.
	Fetch func(context.Context) (*source.Checkout, error)
	// Sync syncs one, or only plans to. It calls begin before its first change.
	Sync func(ctx context.Context, checkout *source.Checkout, begin func()) Attempt
	Log  func(text string)

	// saving keeps the writes of the status in order.
	saving sync.Mutex
	// mu guards the rest, which the metrics read.
	mu     sync.Mutex
	status Status
	counts counts
	// failing is the revision that has failed, and backoff the wait before its next attempt.
	// A new process tries at once, as its settings may be what has changed.
	failing string
	backoff time.Duration
	retry   time.Time
	// said is the last line of the log, which isn't repeated.
	said string
}

// Run syncs until ctx ends. Fresh is from [NewStatus].
func (l *Loop) Run(ctx context.Context, fresh Status) error {
	status, err := l.Store.Load(ctx, fresh)
	if err != nil {
		return fmt.Errorf("can't read the source's status in namespace %s: %w", fresh.Namespace, err)
	}
	status.Agent = &Agent{IntervalSeconds: int(l.Interval.Seconds()), PlanOnly: l.PlanOnly}
	l.update(ctx, func(s *Status) { *s, s.Checked = status, time.Now() })
	for {
		l.round(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(l.Interval):
		}
	}
}

func (l *Loop) round(ctx context.Context) {
	checkout, err := l.Fetch(ctx)
	switch {
	case ctx.Err() != nil:
	case err != nil:
		l.say(err.Error() + "\nNothing was changed")
		l.update(ctx, func(s *Status) {
			s.Checked, s.Unreachable = time.Now(), message.Shorten(err.Error(), maxReasonBytes)
			l.counts.fetchErrors++
		})
	case checkout.Revision == l.failing && time.Now().Before(l.retry):
		l.update(ctx, func(s *Status) { s.Checked, s.Unreachable = time.Now(), "" })
	default:
		l.sync(ctx, checkout)
	}
}

func (l *Loop) sync(ctx context.Context, checkout *source.Checkout) {
	l.mu.Lock()
	l.counts.fetched = true
	l.mu.Unlock()
	began := time.Now()
	attempt := l.attempt(ctx, checkout)
	if ctx.Err() != nil {
		return // the next process finishes it
	}
	attempt.Revision, attempt.Subject = checkout.Revision, checkout.Subject
	l.setBackoff(attempt)
	l.update(ctx, func(s *Status) {
		s.Note(attempt, time.Now())
		l.counts.note(attempt, time.Since(began))
		if attempt.Failure != "" {
			s.Failed[0].Retry = l.retry
		}
	})
	switch revision := source.Short(checkout.Revision); {
	case attempt.Failure != "":
		l.say(fmt.Sprintf("%s failed, and is tried again in %s: %s", revision, l.backoff, attempt.Failure))
	case attempt.differs():
		l.say(revision + " differs from the cluster, and is only planned")
	default:
		l.say(revision + " is applied")
	}
}

// attempt shows that the agent is alive for as long as a sync lasts.
func (l *Loop) attempt(ctx context.Context, checkout *source.Checkout) Attempt {
	var beating sync.WaitGroup
	defer beating.Wait()
	done := make(chan struct{})
	defer close(done)
	beating.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(max(l.Interval, time.Minute)):
				l.update(ctx, func(s *Status) { s.Checked = time.Now() })
			}
		}
	})
	return l.Sync(ctx, checkout, func() {
		l.update(ctx, func(s *Status) {
			s.Checked, s.Unreachable = time.Now(), ""
			s.Applying = keepSince(s.Applying, &Commit{checkout.Revision, checkout.Subject, s.Checked})
		})
	})
}

// setBackoff doubles the wait with each failure of one revision.
func (l *Loop) setBackoff(attempt Attempt) {
	if attempt.Failure == "" {
		l.failing = ""
		return
	}
	if attempt.Revision != l.failing {
		l.failing, l.backoff = attempt.Revision, l.Interval
	}
	l.backoff = min(2*l.backoff, max(longestBackoff, l.Interval))
	l.retry = time.Now().Add(l.backoff)
}

// update changes the status, and stores it. The sync goes on if that fails.
func (l *Loop) update(ctx context.Context, change func(*Status)) {
	l.saving.Lock()
	defer l.saving.Unlock()
	l.mu.Lock()
	change(&l.status)
	status := l.status
	l.mu.Unlock()
	if err := l.Store.Save(ctx, status); err != nil && ctx.Err() == nil {
		l.Log(err.Error())
	}
}

func (l *Loop) say(text string) {
	if text != l.said {
		l.said = text
		l.Log(text)
	}
}
