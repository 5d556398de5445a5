package cli

import (
	"context"
	"time"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/state"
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

// YieldTerminal leaves the terminal to a login's plugin, which may print and ask, until resume is called.
func (a *App) YieldTerminal() (resume func()) {
	if a.footer == nil {
		return func() {}
	}
	return a.footer.Suspend()
}

// onBoard changes the live board, if there is one, and prints the lines that result.
func (a *App) onBoard(change func(b *view.Board, width int) [][]terminal.Styled) {
	if a.footer != nil {
		width, _ := a.Err.Size()
		a.footer.Update(func() [][]terminal.Styled { return change(&a.board, width-1) })
	}
}

// execute carries out a plan, with a live row for each change.
func (a *App) execute(ctx context.Context, t *Target, p *plan.Plan) (*installer.Result, error) {
	a.onBoard(func(b *view.Board, _ int) [][]terminal.Styled { b.Begin(p.Changes); return nil })
	result, err := t.Installer.Execute(ctx, p)
	a.changed = err == nil && len(p.Changes) > 0
	a.endBoard(func(state.Key) bool { return err == nil })
	return result, err
}

// endBoard replaces the live rows with a line for each change.
func (a *App) endBoard(committed func(state.Key) bool) {
	a.onBoard(func(b *view.Board, width int) [][]terminal.Styled { return b.End(time.Now(), width, committed) })
}

func (a *App) reportDownload(d registry.Download) {
	a.onBoard(func(b *view.Board, width int) [][]terminal.Styled { return b.Download(d, width) })
}

func (a *App) report(e event.Event) {
	e, isNews := a.board.Shown.Note(e, time.Now())
	if !isNews {
		return
	}
	taken := false
	a.onBoard(func(b *view.Board, _ int) [][]terminal.Styled { taken = b.Note(e, time.Now()); return nil })
	prefix := ""
	if e.Instance != "" {
		prefix = e.Instance + ": "
	}
	switch {
	case taken && !a.footer.Behind():
	case e.Kind == event.Transferring && e.Transfer.Complete:
		a.Err.Line(terminal.Bold(prefix), view.TransferText(e))
	case e.Kind == event.Log:
		a.Err.Line(terminal.Dim(e.Instance+" | "), e.Text)
	case e.Kind == event.Warning && e.Instance == "":
		a.Err.Line(terminal.Yellow(a.Err.Fit(0, e.Text)))
	case e.Kind == event.Warning:
		a.Err.Line(terminal.Bold(e.Instance+":"), terminal.Yellow(a.Err.FitAfter(e.Instance+":", e.Text)))
	case e.Kind == event.Progress:
		a.Err.Line(terminal.Bold(prefix), e.Text)
	}
}

// WithoutRepeats returns an error's text, less the causes and the lines of logs that progress has already shown.
func (a *App) WithoutRepeats(text string) string { return a.board.Shown.Abridge(text, time.Now()) }

// Reporter returns what shows the progress of work that needs no installer.
func (a *App) Reporter() event.Reporter {
	return event.Reporter{Sink: a.report, Redactor: &secret.Redactor{}}
}
