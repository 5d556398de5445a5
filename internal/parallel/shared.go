package parallel

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"kpkg.dev/kpkg/internal/collect"
)

// Shared lets callers that want the same thing at once share one read of it. Unlike with singleflight,
// a caller never gets a read that began before its call, so it still sees its own writes. The zero value is ready.
type Shared[K comparable, V any] struct {
	mu     sync.Mutex
	queues map[K]*queue[V]
}

// queue is the callers for one key.
type queue[V any] struct {
	// callers and begun, which counts the reads, are guarded by the mutex of [Shared].
	callers, begun int

	// turn is held for a read, and guards the last one that succeeded.
	turn   *semaphore.Weighted
	number int
	value  V
}

// Read returns the result of read, or of another caller's. An error is not shared.
func (s *Shared[K, V]) Read(ctx context.Context, key K, read func() (V, error)) (value V, err error) {
	q, begunBefore := s.join(key)
	defer s.leave(key, q)
	if err := q.turn.Acquire(ctx, 1); err != nil {
		return value, context.Cause(ctx)
	}
	defer q.turn.Release(1)
	if q.number > begunBefore {
		return q.value, nil
	}
	s.mu.Lock()
	q.begun++
	number := q.begun
	s.mu.Unlock()
	value, err = read()
	if err == nil {
		q.number, q.value = number, value
	}
	return value, err
}

func (s *Shared[K, V]) join(key K) (q *queue[V], begun int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues[key] == nil {
		s.queues = collect.With(s.queues, key, &queue[V]{turn: semaphore.NewWeighted(1)})
	}
	q = s.queues[key]
	q.callers++
	return q, q.begun
}

func (s *Shared[K, V]) leave(key K, q *queue[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q.callers--
	if q.callers == 0 {
		delete(s.queues, key)
	}
}
