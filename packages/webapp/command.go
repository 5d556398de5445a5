package main

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk"
)

// command is a command line, or a JSON list of its words as in a Dockerfile.
type command string

// shellWords mean something only to a shell.
var shellWords = []string{".", ":", "cd", "eval", "exec", "exit", "export", "set", "source", "ulimit", "umask"}

// words gives a line to a shell only if it needs one. So an image without a shell works, and the process gets its own signals.
func (c command) words() []string {
	line := strings.TrimSpace(string(c))
	var words []string
	if sdk.Unmarshal([]byte(line), &words) == nil && len(words) > 0 {
		return words
	}
	words = strings.Fields(line)
	if len(words) > 0 && (strings.ContainsAny(line, "\n\"'`\\$&|;<>(){}[]*?~#!") || strings.Contains(words[0], "=") || slices.Contains(shellWords, words[0])) {
		return []string{"/bin/sh", "-c", line}
	}
	return words
}

// check refuses a line pasted from a web page, which looks right but which a shell wouldn't split into words.
func (c command) check(setting string) error {
	if line := string(c); strings.Contains(line, "\u00a0") && !json.Valid([]byte(line)) {
		return errors.New(setting + " has a no-break space (U+00A0): type an ordinary space there or, if it is meant, write the command as a JSON list")
	}
	return nil
}
