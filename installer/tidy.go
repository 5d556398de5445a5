package installer

import "context"

// tidy stores a record as it was read, and deletes the parts that it no longer uses. The caller holds its lock.
func (in *Installer) tidy(ctx context.Context, m *member) error {
	if !m.record.Stored() {
		return nil
	}
	if err := in.store.Save(ctx, m.record); err != nil {
		return err
	}
	return in.store.Tidy(ctx, m.record)
}

// tidyAbandoned clears up after a run that was killed once it had committed. The same command then has nothing to do,
// so its members leave out the providers that the killed run had locked too.
// A failure is no error: the next change to such a provider does the same.
func (in *Installer) tidyAbandoned(ctx context.Context, members []*member) {
	namespaces := map[string]bool{}
	for _, m := range members {
		namespaces[m.key.Namespace] = true
	}
	for namespace := range namespaces {
		keys, _ := in.locker.Abandoned(ctx, namespace)
		for _, key := range keys {
			if m, err := in.read(ctx, key); err == nil && m.record.Pending == nil {
				_ = in.underLock(ctx, []*member{m}, func(ctx context.Context) error { return in.tidy(ctx, m) })
			}
		}
	}
}
