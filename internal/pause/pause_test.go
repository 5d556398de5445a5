package pause

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestPausesExtendATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errLate, began, resumed := errors.New("late"), time.Now(), 0
		command := NewContext(t.Context(), func() func() { return func() { resumed++ } })
		ctx, cancel := WithTimeoutCause(command, 10*time.Second, errLate)
		defer cancel()
		time.Sleep(4 * time.Second)
		// Pauses that overlap count once.
		endFirst, endSecond := Begin(command), Begin(ctx)
		time.Sleep(time.Minute)
		endFirst()
		time.Sleep(time.Minute)
		endSecond()
		<-ctx.Done()
		if took := time.Since(began); took != 130*time.Second || !errors.Is(context.Cause(ctx), errLate) || resumed != 2 {
			t.Errorf("after %s and %d pauses it ends with %v", took, resumed, context.Cause(ctx))
		}
	})
}

func TestPlainContextNeverPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopwatch := StartStopwatch(t.Context())
		defer Begin(t.Context())()
		time.Sleep(time.Second)
		if stopwatch.Elapsed() != time.Second {
			t.Errorf("%s have elapsed", stopwatch.Elapsed())
		}
	})
}
