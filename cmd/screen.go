package cmd

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// screen is stdout or stderr. All text passes through it, and loses any control
// characters on the way: packages, pods and registries write much of it.
type screen struct {
	mu       sync.Mutex
	writer   io.Writer
	terminal bool
	colour   bool
}

func newScreen(writer io.Writer) *screen {
	terminal := isTerminal(writer)
	return &screen{writer: writer, terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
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

// colourCodes are dropped whole, as logs are full of them. Of any other sequence, what is left shows as text.
var colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")

func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, colourCodes.ReplaceAllString(text, ""))
}

// print writes its parts, which are styled text or anything that fmt can print, with nothing between them.
func (s *screen) print(parts ...any) {
	var text strings.Builder
	for _, part := range parts {
		plain := harmless(fmt.Sprint(part))
		if style, ok := part.(styled); ok && s.colour && style.code != "" && plain != "" {
			plain = "\x1b[" + style.code + "m" + plain + "\x1b[0m"
		}
		text.WriteString(plain)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = io.WriteString(s.writer, text.String()) // with the stream closed, there is nobody to tell
}

// data writes YAML or JSON, which has escaped its control characters, and must arrive as it is.
func (s *screen) data(text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.writer.Write(text) // as in print
}

func (s *screen) line(parts ...any) { s.print(append(parts, "\n")...) }

// table prints rows in aligned columns, under a header if there is one.
func (s *screen) table(indent string, header []string, rows [][]string) {
	all := rows
	if header != nil {
		all = append([][]string{header}, rows...)
	}
	var widths []int
	for _, row := range all {
		for i := range row {
			if row[i] = strings.Join(strings.Fields(harmless(row[i])), " "); i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	var parts []any
	for n, row := range all {
		var text strings.Builder
		for i, cell := range row {
			text.WriteString(cell + strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell)+2))
		}
		line := styled{text: indent + strings.TrimRight(text.String(), " ")}
		if n == 0 && header != nil {
			line = bold(line.text)
		}
		parts = append(parts, line, "\n")
	}
	s.print(parts...)
}

func indented(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+strings.Repeat(" ", utf8.RuneCountInString(prefix)))
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
