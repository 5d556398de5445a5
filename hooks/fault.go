package hooks

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	reportIt = "This is a fault in the package: try another version, or tell its author."
	sendLess = "Give it less data, or have it apply its objects in several batches."

	maxLogLineBytes = 8 << 10
	tailLines       = 6
	tailLineRunes   = 200
	junkRunes       = 60
)

// fault returns the error for a program that misbehaved: what it did, the end of its log, and what to do.
func fault(name, what, next string, tail []string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "the program of %s %s\n", name, what)
	for _, line := range tail {
		fmt.Fprintf(&text, "  | %.*s\n", tailLineRunes, line)
	}
	return errors.New(text.String() + next)
}

func (c *conversation) fault(what, next string) error {
	c.log.flush()
	// The host may have learned of a secret since a line was logged.
	tail := make([]string, len(c.log.tail))
	for i, line := range c.log.tail {
		tail[i] = c.host.Redact(line)
	}
	return fault(c.name, what, next, tail)
}

func (c *conversation) junk(line []byte) error {
	return c.fault(fmt.Sprintf("printed something that is not a request: %.*q", junkRunes, c.host.Redact(string(line))),
		"Stdout is for the protocol, and stderr for logs. "+reportIt)
}

// explainExit returns the error for a program that ended without sending Done.
func (c *conversation) explainExit(exit error) error {
	var status exitError
	if exit != nil && !errors.As(exit, &status) {
		return exit
	}
	if status == "" {
		status = "exit status 0"
	}
	switch {
	case c.log.starved || slices.ContainsFunc(c.log.tail, isOutOfMemory):
		return c.fault("ran out of memory (the limit is "+mebibytes(c.limits.memoryBytes)+")",
			"Give it less data, or tell the package's author.")
	case c.log.crashed:
		return c.fault("panicked", reportIt)
	case len(c.partial) > 0:
		return c.junk(c.partial)
	}
	return c.fault(fmt.Sprintf("ended before it was done (%s)", firstLine(c.host.Redact(string(status)))), reportIt)
}

// isOutOfMemory recognizes the out-of-memory messages of the Go and Rust runtimes.
func isOutOfMemory(line string) bool {
	if fatal, ok := strings.CutPrefix(line, "fatal error: "); ok {
		return strings.Contains(fatal, "out of memory") || strings.Contains(fatal, "cannot allocate memory")
	}
	return strings.HasPrefix(line, "memory allocation of ")
}

// programLog splits stderr into lines, and keeps the few that explain a failure:
// the first of a crash report, or else the last.
type programLog struct {
	host Host
	size int
	// partial is the unfinished line. It is kept whole for redaction; limits.logBytes bounds it.
	partial []byte
	tail    []string
	crashed bool
	// starved is set if the crash was in [starvedFrame].
	starved bool
	// inPlumbing is set within a stack frame that says nothing about the package's own code.
	inPlumbing bool
}

var (
	crashStart    = regexp.MustCompile(`^(panic|fatal error|SIGSEGV): `)
	plumbingFrame = regexp.MustCompile(`^(goroutine \d|panic\(|runtime\.|kpkg\.dev/kpkg/sdk\.)`)
)

// starvedFrame marks a SIGSEGV that means out of memory. Go 1.26's garbage collector doesn't
// check this function's allocation, so a native program crashes here when it fails.
const starvedFrame = "runtime.(*spanQueue).tryDrain("

func (l *programLog) write(data []byte) {
	for piece := range bytes.Lines(data) {
		l.partial = append(l.partial, piece...)
		if piece[len(piece)-1] == '\n' {
			l.flush()
		}
	}
}

func (l *programLog) flush() {
	if len(l.partial) == 0 {
		return
	}
	line := l.host.Redact(strings.TrimRight(string(l.partial), "\r\n"))
	line = printable(line[:min(len(line), maxLogLineBytes)])
	l.partial = l.partial[:0]
	l.host.Log(line)
	if !l.crashed && crashStart.MatchString(line) {
		l.crashed, l.tail = true, nil
	}
	if l.crashed && strings.HasPrefix(line, starvedFrame) {
		l.starved = true
	}
	if l.crashed && !strings.HasPrefix(line, "\t") { // a frame's second line is indented
		l.inPlumbing = plumbingFrame.MatchString(line)
	}
	switch {
	case line == "" || l.inPlumbing:
	case len(l.tail) < tailLines:
		l.tail = append(l.tail, line)
	case !l.crashed:
		l.tail = append(l.tail[1:], line)
	}
}

// firstLine returns the printable start of an error's text, without the stack trace that wazero adds to a trap.
func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return printable(fmt.Sprintf("%.*s", tailLineRunes, line))
}

// printable replaces the characters by which a program could drive the user's terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' && r != '\n' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func mebibytes(n int) string { return fmt.Sprintf("%d MiB", n>>20) }
