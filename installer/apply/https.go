package apply

import (
	"context"

	"kpkg.dev/kpkg/installer/https"
	"kpkg.dev/kpkg/installer/object"
)

// AwaitHTTPS implements [txn.Backend].
func (b *Backend) AwaitHTTPS(ctx context.Context, certificate object.Target) error {
	waiter := https.Waiter{Reader: b, Forward: b.config.Client.Dial, Timeout: b.timeout, Progress: b.Progress, Warn: b.Warn}
	return waiter.Await(ctx, certificate, b.Unready(certificate.ID()))
}
