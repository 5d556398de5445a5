package crdtypes

import (
	"strings"
	"unicode"
)

const commentWidth = 110

// comment writes any text as lines of a comment that no tool takes for a directive.
func comment(text string) string {
	printable := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
	// gofmt makes a build constraint of a line that starts with this.
	printable = strings.ReplaceAll(printable, "+build", "+ build")
	var lines []string
	for _, w := range strings.Fields(printable) {
		last := len(lines) - 1
		if last < 0 || len(lines[last])+len(w) >= commentWidth {
			lines = append(lines, "// "+w)
		} else {
			lines[last] += " " + w
		}
	}
	return strings.Join(append(lines, ""), "\n")
}

// firstParagraph leaves the details to `kubectl explain`.
func firstParagraph(description string) string {
	paragraph, _, _ := strings.Cut(strings.TrimSpace(description), "\n\n")
	return paragraph
}
