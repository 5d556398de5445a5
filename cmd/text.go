package cmd

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// columns is the room that text takes. Names and versions are ASCII, so only prose can be misjudged.
func columns(text string) int { return utf8.RuneCountInString(text) }

func oneLine(text string) string { return strings.Join(strings.Fields(harmless(text)), " ") }

func padded(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-columns(text)))
}

func clipped(text string, width int) string {
	switch {
	case columns(text) <= width:
		return text
	case width < 1:
		return ""
	}
	return string([]rune(text)[:width-1]) + "…"
}

// wrapped breaks text at spaces into at least one line. A word that is wider than width stays whole.
func wrapped(text string, width int) []string {
	return filled(strings.Fields(text), width)
}

func filled(words []string, width int) []string {
	lines := []string{""}
	for _, word := range words {
		switch last := &lines[len(lines)-1]; {
		case *last == "":
			*last = word
		case columns(*last)+1+columns(word) <= width:
			*last += " " + word
		default:
			lines = append(lines, word)
		}
	}
	return lines
}

// proseWord takes a command for one word, if it is in backquotes or follows a colon, so that it can be copied.
var proseWord = regexp.MustCompile("\\S*`[^`]*`\\S*|\\S*: (?:kpkg|kubectl) .*|\\S+")

// wrappedProse wraps the lines that are too long, but for indented ones: those are commands to copy.
func wrappedProse(text string, width int) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if columns(line) > width && line == strings.TrimLeft(line, " \t") {
			lines[i] = strings.Join(filled(proseWord.FindAllString(line, -1), width), "\n")
		}
	}
	return strings.Join(lines, "\n")
}
