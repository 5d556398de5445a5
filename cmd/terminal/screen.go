// Package terminal writes text safely to stdout and stderr, with styles, wrapping, tables and a live
// footer. It knows nothing of packages or clusters.
package terminal

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/term"
)

// Screen is stdout or stderr. All text passes through it, and loses any control
// characters on the way: packages, pods and registries write much of it.
type Screen struct {
	mu     sync.Mutex
	writer io.Writer
	// Terminal says that the stream is a terminal that supports escape sequences.
	Terminal bool
	colour   bool
	// footer is set if progress is drawn on the same terminal.
	footer *Footer
	// failure is the error of the first failed write. onFailure, if set, is called then.
	failure   error
	onFailure func()
}

// NewScreen wraps a stream. It uses colour only on a terminal, and heeds NO_COLOR and TERM=dumb.
func NewScreen(writer io.Writer) *Screen {
	terminal := IsTerminal(writer) && os.Getenv("TERM") != "dumb" && takesEscapes(writer.(*os.File))
	return &Screen{writer: writer, Terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == ""}
}

// Size returns the terminal's current size, or 80 by 24 if that is unknown.
func (s *Screen) Size() (width, height int) {
	if file, ok := s.writer.(*os.File); ok {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
	}
	return 80, 24
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// colourCodes are dropped whole, as logs are full of them. Any other escape sequence loses only its control characters.
var colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")

// Harmful reports whether a character could control a terminal or reorder its text.
func Harmful(r rune) bool {
	if r == '\n' || r == '\t' {
		return false
	}
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		if Harmful(r) {
			return -1
		}
		return r
	}, colourCodes.ReplaceAllString(text, ""))
}

// render makes one part safe, and colours it.
func (s *Screen) render(part any) string {
	plain := harmless(fmt.Sprint(part))
	if style, ok := part.(Styled); ok && s.colour && style.code != "" && plain != "" {
		return "\x1b[" + style.code + "m" + plain + "\x1b[0m"
	}
	return plain
}

// Print writes its parts, which are styled text or anything that fmt can print, with nothing between them.
func (s *Screen) Print(parts ...any) {
	var text strings.Builder
	for _, part := range parts {
		text.WriteString(s.render(part))
	}
	s.write(text.String())
}

// Data writes bytes unfiltered. Use it only for kpkg's own scripts, and for YAML or JSON with control characters escaped.
func (s *Screen) Data(text []byte) { s.write(string(text)) }

func (s *Screen) write(text string) {
	switch {
	case text == "":
	case s.footer != nil:
		s.footer.above(s, text)
	default:
		s.put(text)
	}
}

// put writes text with no regard to the footer.
func (s *Screen) put(text string) {
	_, _ = io.WriteString(s, text) // the screen keeps the failure, for Main to report
}

// Line is Print with a newline.
func (s *Screen) Line(parts ...any) { s.Print(append(parts, "\n")...) }

// Fit wraps prose on a terminal, to leave room for an indent.
func (s *Screen) Fit(indent int, text string) string {
	width, _ := s.Size()
	if !s.Terminal || width-indent < minWrappedColumn {
		return text
	}
	return WrappedProse(harmless(text), width-indent)
}

// FitAfter returns a space and prose, wrapped to follow a label on its first line.
func (s *Screen) FitAfter(label, text string) string {
	taken := strings.Repeat("x", Columns(label))
	return strings.TrimPrefix(s.Fit(0, taken+" "+text), taken)
}

// Message prints a label such as "error:", and prose after it.
func (s *Screen) Message(label Styled, parts ...any) {
	var text strings.Builder
	for _, part := range parts {
		fmt.Fprint(&text, part)
	}
	s.Line(label, s.FitAfter(label.Text, text.String()))
}

// Warn prints a message with the label "warning:".
func (s *Screen) Warn(parts ...any) { s.Message(Yellow("warning:"), parts...) }
