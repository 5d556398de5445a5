package cluster

import (
	"io"
	"time"
)

// LogQuery selects part of one container's log.
type LogQuery struct {
	Container        string
	Follow, Previous bool
	// Tail, unless negative, is the number of last lines.
	Tail int64
	// From is a time by the node's clock, and counts to the second. If it is zero, Since may give the greatest age of a line.
	From  time.Time
	Since time.Duration
}

// Session is a command that a user runs in a container.
type Session struct {
	Container string
	Command   []string
	// Stdin may be nil.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// NextSize, if set, gives the command a terminal, which takes its stderr too. It blocks until the size has changed.
	NextSize func() (width, height int, ok bool)
}
