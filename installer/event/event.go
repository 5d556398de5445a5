// Package event carries news of a running command to whoever shows it.
package event

import (
	"cmp"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

// Kind classifies an [Event].
type Kind int

// The kinds of event.
const (
	Progress Kind = iota
	// Log is a line from a package's program or Job.
	Log
	Warning
	// Transferring tells how much of a backup's data has been copied.
	Transferring
	// The others have no text. They say that an instance's work, or the undoing of it, has started or ended.
	Started
	Undoing
	Done
	Failed
)

// Event is news from a running command. Its text holds no secret.
type Event struct {
	Kind     Kind
	Instance string
	Text     string
	// Key tells apart the members of a transaction. Logs and warnings lack it.
	Key state.Key
	// Transfer is set for Transferring, whose Text says what is copied.
	Transfer Transfer
	// Cause is set for a Warning that says why an object is not ready. The command's error may say the same.
	Cause Cause
}

// Cause identifies a reason that an object is not ready. Its fields occur in the event's text, and Image may be empty.
type Cause struct{ Object, Gist, Image string }

// Reporter sends events to a sink, with their secrets hidden. It is safe for concurrent use if the sink is.
type Reporter struct {
	Sink     func(Event)
	Redactor *secret.Redactor
}

// As returns a reporter for the work of one instance, whose events name that as label.
func (r Reporter) As(label string) Reporter {
	return Reporter{Redactor: r.Redactor, Sink: func(e Event) {
		if e.Instance != "" {
			e.Instance = label
		}
		r.Sink(e)
	}}
}

// Warn reports a warning about an instance, or about the whole command if name is empty.
func (r Reporter) Warn(name, text string) {
	r.Sink(Event{Kind: Warning, Instance: name, Text: r.Redactor.Text(text)})
}

// Problem warns that one of an instance's objects is not ready.
func (r Reporter) Problem(name string, problem cluster.Problem) {
	cause := Cause{Object: problem.Object.String(), Gist: r.Redactor.Text(cmp.Or(problem.Gist, problem.Reason)), Image: r.Redactor.Text(problem.Image)}
	r.Sink(Event{Kind: Warning, Instance: name, Text: r.Redactor.Text(problem.String()), Cause: cause})
}

// Log reports a line from an instance's program or Job.
func (r Reporter) Log(name, line string) {
	r.Sink(Event{Kind: Log, Instance: name, Text: r.Redactor.Text(line)})
}

// Progress reports what an instance is doing now.
func (r Reporter) Progress(key state.Key, text string) {
	r.Sink(Event{Kind: Progress, Instance: key.Name, Key: key, Text: r.Redactor.Text(text)})
}

// Mark reports an event that has no text.
func (r Reporter) Mark(kind Kind, key state.Key) {
	r.Sink(Event{Kind: kind, Instance: key.Name, Key: key})
}
