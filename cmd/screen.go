package cmd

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

// screen is stdout or stderr. All text passes through it, and loses any control
// characters on the way: packages, pods and registries write much of it.
type screen struct {
	mu     sync.Mutex
	writer io.Writer
	// terminal says that the stream is a terminal that supports escape sequences.
	terminal bool
	colour   bool
	// footer is set if progress is drawn on the same terminal.
	footer *footer
	// failure is the error of the first failed write. onFailure, if set, is called then.
	failure   error
	onFailure func()
}

func newScreen(writer io.Writer) *screen {
	terminal := isTerminal(writer) && os.Getenv("TERM") != "dumb" && takesEscapes(writer.(*os.File))
	return &screen{writer: writer, terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == ""}
}

// size returns the terminal's current size, or 80 by 24 if that is unknown.
func (s *screen) size() (width, height int) {
	if file, ok := s.writer.(*os.File); ok {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
	}
	return 80, 24
}

func isTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// styled is text with an SGR code.
type styled struct{ code, text string }

func (s styled) String() string { return s.text }

func bold(text string) styled   { return styled{"1", text} }
func dim(text string) styled    { return styled{"2", text} }
func red(text string) styled    { return styled{"31", text} }
func green(text string) styled  { return styled{"32", text} }
func yellow(text string) styled { return styled{"33", text} }
func cyan(text string) styled   { return styled{"36", text} }

// colourCodes are dropped whole, as logs are full of them. Any other escape sequence loses only its control characters.
var colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")

func harmful(r rune) bool {
	if r == '\n' || r == '\t' {
		return false
	}
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		if harmful(r) {
			return -1
		}
		return r
	}, colourCodes.ReplaceAllString(text, ""))
}

// render makes one part safe, and colours it.
func (s *screen) render(part any) string {
	plain := harmless(fmt.Sprint(part))
	if style, ok := part.(styled); ok && s.colour && style.code != "" && plain != "" {
		return "\x1b[" + style.code + "m" + plain + "\x1b[0m"
	}
	return plain
}

// print writes its parts, which are styled text or anything that fmt can print, with nothing between them.
func (s *screen) print(parts ...any) {
	var text strings.Builder
	for _, part := range parts {
		text.WriteString(s.render(part))
	}
	s.write(text.String())
}

// data writes bytes unfiltered. Use it only for kpkg's own scripts, and for YAML or JSON with control characters escaped.
func (s *screen) data(text []byte) { s.write(string(text)) }

func (s *screen) write(text string) {
	switch {
	case text == "":
	case s.footer != nil:
		s.footer.above(s, text)
	default:
		s.put(text)
	}
}

// put writes text with no regard to the footer.
func (s *screen) put(text string) {
	_, _ = io.WriteString(s, text) // the screen keeps the failure, for Main to report
}

func (s *screen) line(parts ...any) { s.print(append(parts, "\n")...) }

// fit wraps prose on a terminal, to leave room for an indent.
func (s *screen) fit(indent int, text string) string {
	width, _ := s.size()
	if !s.terminal || width-indent < minWrappedColumn {
		return text
	}
	return wrappedProse(harmless(text), width-indent)
}

// fitAfter returns a space and prose, wrapped to follow a label on its first line.
func (s *screen) fitAfter(label, text string) string {
	taken := strings.Repeat("x", columns(label))
	return strings.TrimPrefix(s.fit(0, taken+" "+text), taken)
}

// message prints a label such as "error:", and prose after it.
func (s *screen) message(label styled, parts ...any) {
	var text strings.Builder
	for _, part := range parts {
		fmt.Fprint(&text, part)
	}
	s.line(label, s.fitAfter(label.text, text.String()))
}

func (s *screen) warn(parts ...any) { s.message(yellow("warning:"), parts...) }

// minWrappedColumn is the least room in which a column of prose is still readable.
const minWrappedColumn = 24

// table prints rows in aligned columns, under a header if there is one. On a terminal the last column wraps.
func (s *screen) table(indent string, header []string, rows [][]string) {
	all := rows
	if header != nil {
		all = append([][]string{header}, rows...)
	}
	for _, row := range all {
		for i := range row {
			row[i] = oneLine(row[i])
		}
	}
	widths := columnWidths(all)
	width, _ := s.size()
	if s.terminal {
		tighten(widths, width-columns(indent))
	}
	var parts []any
	for n, row := range all {
		line := styled{text: indent + aligned(row, widths)}
		if last := row[len(row)-1]; s.terminal && columns(line.text) > width && strings.Contains(last, " ") {
			lead := strings.TrimSuffix(line.text, last)
			if room := width - columns(lead); room >= minWrappedColumn {
				line.text = indented(lead, strings.Join(wrapped(last, room), "\n"))
			}
		}
		if n == 0 && header != nil {
			line = bold(line.text)
		}
		parts = append(parts, line, "\n")
	}
	s.print(parts...)
}

// tighten narrows the gaps between columns to one space, if that is what makes a table of many fit.
func tighten(widths []int, width int) {
	gaps, cells := len(widths)-1, 0
	for _, w := range widths {
		cells += w
	}
	if gaps > 3 && cells+2*gaps > width && cells+gaps <= width {
		for i := range widths {
			widths[i]--
		}
	}
}

func columnWidths(rows [][]string) []int {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columns(cell))
		}
	}
	return widths
}

func aligned(cells []string, widths []int) string {
	var text strings.Builder
	for i, cell := range cells {
		text.WriteString(padded(cell, widths[i]+2))
	}
	return strings.TrimRight(text.String(), " ")
}

func indented(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+strings.Repeat(" ", columns(prefix)))
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
