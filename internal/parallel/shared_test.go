package parallel

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestSharedReadBeginsAfterEachCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared Shared[string, time.Time]
		var callers sync.WaitGroup
		reads := 0
		for range 20 {
			time.Sleep(time.Millisecond)
			callers.Go(func() {
				called := time.Now()
				began, err := shared.Read(t.Context(), "key", func() (time.Time, error) {
					reads++
					defer time.Sleep(time.Second)
					return time.Now(), nil
				})
				if err != nil || began.Before(called) {
					t.Errorf("a call at %s got a read from %s, with error %v", called, began, err)
				}
			})
		}
		callers.Wait()
		if reads != 2 {
			t.Errorf("%d reads; want one for the first caller, and one for the rest", reads)
		}
	})
}

func TestSharedKeepsAnErrorToItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared Shared[string, int]
		var callers sync.WaitGroup
		for _, want := range []error{nil, errors.New("cancelled"), nil} {
			time.Sleep(time.Millisecond)
			callers.Go(func() {
				value, err := shared.Read(t.Context(), "key", func() (int, error) {
					time.Sleep(time.Second)
					return 1, want
				})
				if value != 1 || !errors.Is(err, want) {
					t.Errorf("got %d and %v, want the error %v", value, err, want)
				}
			})
		}
		callers.Wait()
	})
}
