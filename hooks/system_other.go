//go:build !unix

package hooks

import "context"

// withMemory leaves an instance's memory on Go's heap.
func withMemory(ctx context.Context) (_ context.Context, free func()) { return ctx, func() {} }

// makePrivate relies on the access list that dir inherits from the user's profile.
func makePrivate(string) error { return nil }
