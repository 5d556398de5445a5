package cmd

import (
	"context"
	"time"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/registry"
)

// showProgressLive gives a terminal on stderr its footer, until ctx ends or the result is called.
func (a *app) showProgressLive(ctx context.Context) (stop func()) {
	if !a.err.terminal {
		return func() {}
	}
	a.footer = newFooter(a.out, a.err, &a.board)
	context.AfterFunc(ctx, a.footer.retire)
	return a.footer.retire
}

// onBoard changes the live board, if there is one, and prints the lines that result.
func (a *app) onBoard(change func(b *board, width int) [][]styled) {
	if a.footer != nil {
		width, _ := a.err.size()
		a.footer.update(func() [][]styled { return change(&a.board, width-1) })
	}
}

// execute carries out a plan, with a live row for each change.
func (a *app) execute(ctx context.Context, t *target, p *installer.Plan) (*installer.Result, error) {
	a.onBoard(func(b *board, _ int) [][]styled { b.begin(p.Changes); return nil })
	result, err := t.Execute(ctx, p)
	a.changed = err == nil && len(p.Changes) > 0
	a.onBoard(func(b *board, width int) [][]styled { return b.end(time.Now(), width, err == nil) })
	return result, err
}

func (a *app) reportDownload(d registry.Download) {
	a.onBoard(func(b *board, width int) [][]styled { return b.download(d, width) })
}

func (a *app) report(event installer.Event) {
	taken := false
	a.onBoard(func(b *board, _ int) [][]styled { taken = b.note(event, time.Now()); return nil })
	prefix := ""
	if event.Instance != "" {
		prefix = event.Instance + ": "
	}
	switch {
	case taken && !a.footer.behind():
	case event.Kind == installer.EventLog:
		a.err.line(dim(event.Instance+" | "), event.Text)
	case event.Kind == installer.EventWarning && event.Instance == "":
		a.err.line(yellow(a.err.fit(0, event.Text)))
	case event.Kind == installer.EventWarning:
		a.err.line(bold(event.Instance+":"), yellow(a.err.fitAfter(event.Instance+":", event.Text)))
	case event.Kind == installer.EventProgress:
		a.err.line(bold(prefix), event.Text)
	}
}
