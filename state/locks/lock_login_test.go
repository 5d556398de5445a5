package locks_test

import (
	"testing"
	"testing/synctest"
	"time"

	"kpkg.dev/kpkg/internal/pause"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/statetest"
)

func TestLockOutlastsALogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, statetest.New())
		ctx := pause.NewContext(t.Context(), nil)
		lock, err := m.locker.Acquire(ctx, []state.Key{{Namespace: "shop", Name: "web"}}, "a test")
		must(t, err)
		defer lock.Release(ctx)
		const login = 3 * state.OutageLimit
		m.cutOffFor(login)
		time.AfterFunc(login, pause.Begin(ctx))
		began := time.Now()
		time.Sleep(time.Minute)
		must(t, lock.Check(ctx))
		if took := time.Since(began); took < login {
			t.Errorf("after %s the lock is trusted, though it can't have been renewed", took)
		}
	})
}
