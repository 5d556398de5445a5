package installer

import (
	"context"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

// SecretRecovery is the storing again of an instance's generated secrets, before it is done.
type SecretRecovery struct {
	// Recovered names those that live Secrets hold, and Regenerated those that get new values.
	Recovered, Regenerated []string

	store *instance.Store
	inst  instance.Instance
}

// RecoverSecrets prepares to store the generated secrets that an instance with a record lacks. It works whatever change is pending.
func (in *Installer) RecoverSecrets(ctx context.Context, key state.Key) (*SecretRecovery, error) {
	inst, err := in.store.Load(ctx, key)
	if err != nil {
		return nil, in.redact(err)
	}
	recovered, lost, err := inst.RecoverSecrets(ctx, in.config.Cluster)
	if err != nil {
		return nil, in.redact(err)
	}
	if len(lost) > 0 && !in.config.Regenerate {
		return nil, &secret.LostError{Key: key, Specs: lost}
	}
	for _, spec := range lost {
		if _, err := inst.Secrets.Use(ctx, spec); err != nil {
			return nil, err
		}
	}
	return &SecretRecovery{Recovered: recovered, Regenerated: secret.Names(lost), store: in.store, inst: inst}, nil
}

// Installed reports whether the instance runs, as opposed to having left its data.
func (s *SecretRecovery) Installed() bool { return s.inst.Current != nil }

// Save stores the values.
func (s *SecretRecovery) Save(ctx context.Context) error {
	return s.store.LockUnchanged(ctx, s.inst.Record, func(ctx context.Context) error { return s.inst.Secrets.Save(ctx, nil) })
}
