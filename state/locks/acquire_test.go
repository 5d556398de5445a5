package locks_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/locks"
	"kpkg.dev/kpkg/state/statetest"
)

// oneTimeout is the 12 seconds for which a lease lasts, and a few polls.
const oneTimeout = 13 * time.Second

func keysIn(namespaces, each int) []state.Key {
	var keys []state.Key
	for i := range namespaces * each {
		keys = append(keys, state.Key{Namespace: fmt.Sprint("team-", i/each), Name: fmt.Sprint("app-", i)})
	}
	return keys
}

func newLocker(t *testing.T, client state.Client) *locks.Locker {
	return locks.New(state.NewStore(client), t.TempDir(), func(state.Key, string) {})
}

// leaveDead leaves the leases of a run on another machine that was killed.
func leaveDead(t *testing.T, memory *statetest.Memory, keys ...state.Key) {
	m := newMachine(t, memory)
	m.whileDown = outages["refused"]
	lock := m.acquire(t, keys...)
	m.down.Store(true)
	lock.Release(t.Context())
}

// namespacedUser may not list Leases in all namespaces.
type namespacedUser struct{ state.Client }

func (u namespacedUser) List(ctx context.Context, resource state.Resource, namespace, selector string) ([]state.Object, error) {
	if namespace == "" || namespace == state.SystemNamespace {
		return nil, apierrors.NewForbidden(schema.GroupResource{Resource: string(resource)}, "", errors.New("no permission"))
	}
	return u.Client.List(ctx, resource, namespace, selector)
}

func TestDeadLeasesExpireTogether(t *testing.T) {
	keys := keysIn(5, 10)
	cases := map[string]func(*testing.T, *statetest.Memory){
		"one run": func(t *testing.T, memory *statetest.Memory) { leaveDead(t, memory, keys...) },
		"a lease each, from an earlier release": func(t *testing.T, memory *statetest.Memory) {
			for _, key := range keys {
				_, err := memory.Put(t.Context(), state.Leases, &coordinationv1.Lease{ObjectMeta: state.LockMeta(key), Spec: coordinationv1.LeaseSpec{HolderIdentity: new("old")}})
				must(t, err)
			}
		},
	}
	for name, leave := range cases {
		for _, how := range []string{"plans first", "plans first, as a user of those namespaces", "only acquires"} {
			t.Run(name+"/"+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					memory := statetest.New()
					leave(t, memory)
					locker, began := newLocker(t, memory), time.Now()
					if strings.Contains(how, "as a user") {
						locker = newLocker(t, namespacedUser{memory})
						for _, key := range keys {
							locker.Expect(key)
						}
					}
					for _, key := range keys {
						if how == "only acquires" {
							break
						}
						if leftover, err := locker.AwaitIdle(t.Context(), key); err != nil || !leftover {
							t.Fatalf("%s: leftover is %v, with error %v", key, leftover, err)
						}
					}
					lock, err := locker.Acquire(t.Context(), keys, "a test")
					must(t, err)
					lock.Release(t.Context())
					if took, left := time.Since(began), countLeases(t, memory); took < 12*time.Second || took > oneTimeout || left > 0 {
						t.Errorf("it took %s, and left %d leases", took, left)
					}
				})
			})
		}
	}
}

func TestDeadLeaseStillMarksWhatWasNotTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, keys := statetest.New(), keysIn(1, 3)
		leaveDead(t, memory, keys...)
		newMachine(t, memory).acquire(t, keys[0]).Release(t.Context())
		began := time.Now()
		for i, key := range keys {
			if leftover, err := newLocker(t, memory).AwaitIdle(t.Context(), key); err != nil || leftover != (i > 0) {
				t.Errorf("%s: leftover is %v, with error %v", key, leftover, err)
			}
		}
		newMachine(t, memory).acquire(t, keys[1:]...).Release(t.Context())
		if waited, left := time.Since(began), countLeases(t, memory); waited > 0 || left > 0 {
			t.Errorf("the rest were taken after %s, and %d leases are left", waited, left)
		}
	})
}

func TestOnlySharedInstancesBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, keys := statetest.New(), keysIn(1, 5)
		defer newMachine(t, memory).acquire(t, keys[0], keys[1]).Release(t.Context())
		time.Sleep(time.Second)
		var waiting sync.WaitGroup
		defer waiting.Wait()
		waiting.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := newLocker(t, memory).Acquire(ctx, keys[1:4], "a waiter")
			if err == nil || !strings.Contains(err.Error(), "app-1 is locked by a test") {
				t.Errorf("the waiter got %v", err)
			}
		})
		time.Sleep(time.Second)
		began := time.Now()
		newMachine(t, memory).acquire(t, keys[2:]...).Release(t.Context())
		if waited := time.Since(began); waited > 0 {
			t.Errorf("a run that shares nothing with the holder waited %s", waited)
		}
		if holder, err := newLocker(t, memory).Holder(t.Context(), keys[1]); holder != "a test" {
			t.Errorf("the holder is %q, with error %v", holder, err)
		}
	})
}

func TestRequestsDoNotGrowWithInstances(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int32
		client := statetest.New().Client(func(_ context.Context, _ statetest.Write, do func() error) error {
			requests.Add(1)
			return do()
		})
		client.InterceptRead = func(context.Context, state.Resource) error {
			requests.Add(1)
			return nil
		}
		locker, keys := newLocker(t, client), keysIn(1, 500)
		for _, key := range keys {
			if idle, err := locker.SeemsIdle(t.Context(), key); err != nil || !idle {
				t.Fatalf("%s: idle is %v, with error %v", key, idle, err)
			}
		}
		lock, err := locker.Acquire(t.Context(), keys, "a test")
		must(t, err)
		time.Sleep(11 * time.Second)
		lock.Release(t.Context())
		if got := requests.Load(); got != 9 {
			t.Errorf("%d requests; want a list, a create, a list, five renewals and a delete", got)
		}
	})
}

func TestLongListsFitTheirAnnotations(t *testing.T) {
	memory, keys := statetest.New(), keysIn(1, 9000)
	for i := range keys {
		keys[i].Name = fmt.Sprintf("a%052d", i)
	}
	defer newMachine(t, memory).acquire(t, keys...).Release(t.Context())
	leases, err := memory.List(t.Context(), state.Leases, "", "")
	must(t, err)
	for _, lease := range leases {
		must(t, apivalidation.ValidateAnnotationsSize(lease.GetAnnotations()))
	}
	if idle, err := newLocker(t, memory).SeemsIdle(t.Context(), keys[len(keys)-1]); err != nil || idle {
		t.Errorf("for the last instance idle is %v, with error %v", idle, err)
	}
}

func TestForeignLeaseIsReported(t *testing.T) {
	memory, foreign := statetest.New(), &coordinationv1.Lease{ObjectMeta: state.LockMeta(web)}
	foreign.Labels = nil
	must(t, memory.Apply(t.Context(), state.Leases, foreign))
	if _, err := newLocker(t, memory).Acquire(t.Context(), []state.Key{web}, "a test"); err == nil || !strings.Contains(err.Error(), "kubectl delete lease kpkg.web -n shop") {
		t.Errorf("got %v", err)
	}
}

// dice is a seeded source for several goroutines.
type dice struct {
	mu   sync.Mutex
	rand *rand.Rand
}

func (d *dice) roll(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rand.IntN(n)
}

func (d *dice) sleep(most time.Duration) { time.Sleep(time.Duration(d.roll(int(most)))) }

// unreliableClient delays each request and its reply, repeats some writes, and now and then stalls for longer than a lease lasts.
type unreliableClient struct {
	state.Client
	dice *dice
}

func newUnreliableClient(memory *statetest.Memory, d *dice, killed *atomic.Bool) state.Client {
	client := memory.Client(func(_ context.Context, _ statetest.Write, do func() error) error {
		if killed.Load() {
			return errDown
		}
		d.sleep(300 * time.Millisecond)
		if d.roll(30) == 0 {
			d.sleep(30 * time.Second)
		}
		if d.roll(10) == 0 {
			_ = do()
		}
		defer d.sleep(300 * time.Millisecond)
		return do()
	})
	return unreliableClient{client, d}
}

func (c unreliableClient) List(ctx context.Context, resource state.Resource, namespace, selector string) ([]state.Object, error) {
	c.dice.sleep(300 * time.Millisecond)
	defer c.dice.sleep(300 * time.Millisecond)
	return c.Client.List(ctx, resource, namespace, selector)
}

// Runs want overlapping sets, on a bad network, and some are killed. Each must get its turn,
// and once one holds an instance, no earlier holder's check may pass again.
func TestMutualExclusion(t *testing.T) {
	for seed := range uint64(45) {
		synctest.Test(t, func(t *testing.T) {
			memory := statetest.New()
			var mu sync.Mutex
			holders := map[state.Key]int{}
			var runs sync.WaitGroup
			for run := range 8 {
				d := &dice{rand: rand.New(rand.NewPCG(seed, uint64(run)))}
				keys := slices.DeleteFunc(keysIn(2, 3), func(state.Key) bool { return d.roll(5) < 3 })
				var killed atomic.Bool
				locker := newLocker(t, newUnreliableClient(memory, d, &killed))
				runs.Go(func() {
					d.sleep(time.Duration(1+seed%3*10000) * time.Millisecond)
					ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
					defer cancel()
					lock, err := locker.Acquire(ctx, keys, "a test")
					if err != nil {
						t.Errorf("seed %d: run %d never got its turn: %v", seed, run, err)
						return
					}
					defer lock.Release(ctx)
					for step := 0; step < 10 && lock.Check(ctx) == nil; step++ {
						mu.Lock()
						for _, key := range keys {
							if step > 0 && holders[key] != run {
								t.Errorf("seed %d: runs %d and %d both hold %s", seed, run, holders[key], key)
							}
							holders[key] = run
						}
						mu.Unlock()
						d.sleep(3 * time.Second)
					}
					killed.Store(d.roll(4) == 0)
				})
			}
			runs.Wait()
		})
	}
}
