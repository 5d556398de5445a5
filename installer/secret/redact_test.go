package secret

import (
	"strings"
	"testing"
)

func TestTextIsRedactedBeforeItIsCut(t *testing.T) {
	const password = "hunter2-hunter2-hunter2"
	var r Redactor
	r.Add(password)
	for name, c := range map[string]struct {
		cut   func(string) string
		limit int
	}{
		"Shorten":     {func(text string) string { return r.Shorten(text, 100) }, 100},
		"Clean":       {r.Clean, maxProgramText},
		"CommandLine": {func(text string) string { return r.CommandLine([]string{text}) }, maxCommandLine},
	} {
		lead := strings.Repeat("x", c.limit-len(password)/2)
		if got := c.cut(lead + password); got != lead+Mask {
			t.Errorf("%s ends in %q", name, strings.TrimPrefix(got, lead))
		}
	}
}
