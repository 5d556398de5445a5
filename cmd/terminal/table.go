package terminal

import (
	"slices"
	"strings"
)

// minWrappedColumn is the least room in which a column of prose is still readable.
const minWrappedColumn = 24

// Table prints rows in aligned columns, under a header if there is one. On a terminal the last column wraps.
// Where that leaves it little room, a row under no header is stacked instead.
func (s *Screen) Table(indent string, header []string, rows [][]string) {
	all := rows
	if header != nil {
		all = append([][]string{header}, rows...)
	}
	for _, row := range all {
		for i := range row {
			row[i] = OneLine(row[i])
		}
	}
	widths := ColumnWidths(all)
	width, _ := s.Size()
	if s.Terminal {
		tighten(widths, width-Columns(indent))
	}
	var parts []any
	for n, row := range all {
		line := Styled{Text: indent + Aligned(row, widths)}
		if last := row[len(row)-1]; s.Terminal && Columns(line.Text) > width {
			lead := strings.TrimSuffix(line.Text, last)
			room := width - Columns(lead)
			wrapped := Wrapped(last, room)
			cramped := room < width/2 || slices.ContainsFunc(wrapped, func(piece string) bool { return Columns(piece) > room })
			switch {
			case cramped && header == nil && len(row) > 1:
				line.Text = stacked(indent, row, width)
			case room >= minWrappedColumn:
				line.Text = Indented(lead, strings.Join(wrapped, "\n"))
			}
		}
		if n == 0 && header != nil {
			line = Bold(line.Text)
		}
		parts = append(parts, line, "\n")
	}
	s.Print(parts...)
}

// stacked gives a row's first cell a line of its own, and indents the others below it.
func stacked(indent string, row []string, width int) string {
	below, rest := indent+"  ", strings.Join(row[1:], "  ")
	if room := width - Columns(below); Columns(rest) > room {
		rest = strings.Join(Wrapped(rest, room), "\n")
	}
	return indent + row[0] + "\n" + Indented(below, rest)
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

// ColumnWidths returns the width of each column's widest cell.
func ColumnWidths(rows [][]string) []int {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], Columns(cell))
		}
	}
	return widths
}

// Aligned joins cells into one line, with two spaces between columns of the given widths.
func Aligned(cells []string, widths []int) string {
	var text strings.Builder
	for i, cell := range cells {
		text.WriteString(Padded(cell, widths[i]+2))
	}
	return strings.TrimRight(text.String(), " ")
}

// Section prints a titled table, unless it would be empty.
func Section[T any](out *Screen, title string, items []T, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = row(item)
	}
	out.Line("\n", Bold(title+":"))
	out.Table("  ", nil, rows)
}
