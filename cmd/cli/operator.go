package cli

import (
	"context"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/operate"
)

// Operator returns what reaches the running apps of a target's instances.
func (a *App) Operator(t *Target) operate.Operator {
	store := t.Installer.Store()
	return operate.Operator{Store: store, Client: t.Cluster, Report: event.Reporter{Sink: a.report, Redactor: store.Redactor}}
}

// FindRunning connects, and finds an instance's running app.
func (a *App) FindRunning(ctx context.Context, name string) (*Target, *operate.App, error) {
	t, err := a.Connect(ctx, installer.Options{})
	if err != nil {
		return nil, nil, err
	}
	app, err := a.Operator(t).Find(ctx, t.Place, name)
	return t, app, err
}
