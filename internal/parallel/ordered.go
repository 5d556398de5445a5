package parallel

import "sync"

// After calls do for every item, once it has returned for those of the items that the item follows.
// At most limit calls run at once. No item may follow itself, even through others.
func After[T comparable](items []T, follows func(T) []T, limit int, do func(T)) {
	done, slots := map[T]chan struct{}{}, make(chan struct{}, limit)
	for _, item := range items {
		done[item] = make(chan struct{})
	}
	var workers sync.WaitGroup
	for _, item := range items {
		workers.Go(func() {
			defer close(done[item])
			for _, other := range follows(item) {
				if done[other] != nil {
					<-done[other]
				}
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			do(item)
		})
	}
	workers.Wait()
}
