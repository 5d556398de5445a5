package terminal

import (
	"regexp"
	"strings"

	"github.com/rivo/uniseg"
)

// Indented puts prefix before the first line of text, and aligns the other lines below it.
func Indented(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+strings.Repeat(" ", Columns(prefix)))
}

// Columns returns how many terminal cells text takes: two for a wide character, none for a combining one.
func Columns(text string) int { return uniseg.StringWidth(text) }

// cutAt splits text after as many whole characters as fit in width.
func cutAt(text string, width int) (head, rest string) {
	end := 0
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		width -= characters.Width()
		if width < 0 {
			break
		}
		_, end = characters.Positions()
	}
	return text[:end], text[end:]
}

// OneLine removes control characters, and joins all words with single spaces.
func OneLine(text string) string { return strings.Join(strings.Fields(harmless(text)), " ") }

// Padded adds spaces after text until it takes width.
func Padded(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-Columns(text)))
}

// Clipped shortens text that is wider than width, and ends it with an ellipsis.
func Clipped(text string, width int) string {
	switch {
	case Columns(text) <= width:
		return text
	case width < 1:
		return ""
	}
	head, _ := cutAt(text, width-1)
	return head + "…"
}

// Wrapped breaks text at spaces into at least one line. A word that is wider than width stays whole.
func Wrapped(text string, width int) []string {
	return filled(strings.Fields(text), width)
}

// Pieces breaks text into lines of at most width, within a word if it must.
// A character that is wider than width gets a line of its own.
func Pieces(text string, width int) []string {
	var lines []string
	for _, rest := range Wrapped(text, width) {
		for rest != "" {
			var piece string
			piece, rest = cutAt(rest, width)
			if piece == "" {
				piece, rest, _, _ = uniseg.FirstGraphemeClusterInString(rest, -1)
			}
			lines = append(lines, piece)
		}
	}
	return lines
}

func filled(words []string, width int) []string {
	lines := []string{""}
	for _, word := range words {
		switch last := &lines[len(lines)-1]; {
		case *last == "":
			*last = word
		case Columns(*last)+1+Columns(word) <= width:
			*last += " " + word
		default:
			lines = append(lines, word)
		}
	}
	return lines
}

// proseWord matches one word. A command in backquotes or after a colon counts as one, so that wrapping leaves it fit to copy.
var proseWord = regexp.MustCompile("\\S*`[^`]*`\\S*|\\S*: (?:kpkg|kubectl) .*|\\S+")

// WrappedProse wraps long lines. It leaves indented ones alone, as those are commands to copy.
func WrappedProse(text string, width int) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if Columns(line) > width && line == strings.TrimLeft(line, " \t") {
			lines[i] = strings.Join(filled(proseWord.FindAllString(line, -1), width), "\n")
		}
	}
	return strings.Join(lines, "\n")
}
