package cli

import (
	"context"
	"time"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/registry"
)

// ShowProgressLive gives a terminal on stderr its footer, until ctx ends or the result is called.
func (a *App) ShowProgressLive(ctx context.Context) (stop func()) {
	if !a.Err.Terminal {
		return func() {}
	}
	a.footer = terminal.NewFooter(a.Out, a.Err, &a.board)
	context.AfterFunc(ctx, a.footer.Retire)
	return a.footer.Retire
}

// onBoard changes the live board, if there is one, and prints the lines that result.
func (a *App) onBoard(change func(b *view.Board, width int) [][]terminal.Styled) {
	if a.footer != nil {
		width, _ := a.Err.Size()
		a.footer.Update(func() [][]terminal.Styled { return change(&a.board, width-1) })
	}
}

// execute carries out a plan, with a live row for each change.
func (a *App) execute(ctx context.Context, t *Target, p *installer.Plan) (*installer.Result, error) {
	a.onBoard(func(b *view.Board, _ int) [][]terminal.Styled { b.Begin(p.Changes); return nil })
	result, err := t.Installer.Execute(ctx, p)
	a.changed = err == nil && len(p.Changes) > 0
	a.onBoard(func(b *view.Board, width int) [][]terminal.Styled { return b.End(time.Now(), width, err == nil) })
	return result, err
}

func (a *App) reportDownload(d registry.Download) {
	a.onBoard(func(b *view.Board, width int) [][]terminal.Styled { return b.Download(d, width) })
}

func (a *App) report(event installer.Event) {
	taken := false
	a.onBoard(func(b *view.Board, _ int) [][]terminal.Styled { taken = b.Note(event, time.Now()); return nil })
	prefix := ""
	if event.Instance != "" {
		prefix = event.Instance + ": "
	}
	switch {
	case taken && !a.footer.Behind():
	case event.Kind == installer.EventLog:
		a.Err.Line(terminal.Dim(event.Instance+" | "), event.Text)
	case event.Kind == installer.EventWarning && event.Instance == "":
		a.Err.Line(terminal.Yellow(a.Err.Fit(0, event.Text)))
	case event.Kind == installer.EventWarning:
		a.Err.Line(terminal.Bold(event.Instance+":"), terminal.Yellow(a.Err.FitAfter(event.Instance+":", event.Text)))
	case event.Kind == installer.EventProgress:
		a.Err.Line(terminal.Bold(prefix), event.Text)
	}
}
