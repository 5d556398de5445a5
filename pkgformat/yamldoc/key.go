package yamldoc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// KeyPath names a place in the values, as in a.b[0].c or labels[example.com/tier].
type KeyPath []Segment

// Segment is one step of a path.
type Segment struct {
	Name string
	// IsIndex marks a number in brackets: an index, unless the schema wants a map there.
	IsIndex bool
}

// Member returns the path of an entry of the map at p.
func (p KeyPath) Member(name string) KeyPath { return append(slices.Clip(p), Segment{Name: name}) }

// Index returns the path of an item of the list at p.
func (p KeyPath) Index(i string) KeyPath { return append(slices.Clip(p), Segment{i, true}) }

// String gives the form that ParseKey reads.
func (p KeyPath) String() string {
	var out strings.Builder
	for i, s := range p {
		quoted := strconv.Quote(s.Name)
		switch {
		case s.Name == "" || quoted != `"`+s.Name+`"` || strings.ContainsAny(s.Name, "[]'"):
			out.WriteString("[" + quoted + "]")
		case s.IsIndex || strings.ContainsAny(s.Name, ".="):
			out.WriteString("[" + s.Name + "]")
		case i > 0:
			out.WriteString("." + s.Name)
		default:
			out.WriteString(s.Name)
		}
	}
	return out.String()
}

// ParseKey reads a key, which ends with the text or at its "=". Rest starts
// there. Errors don't quote the text, since it may hold a secret.
func ParseKey(text string) (path KeyPath, rest string, err error) {
	atEnd := func() bool { return rest == "" || rest[0] == '=' }
	for rest = text; len(path) == 0 || !atEnd(); {
		var s Segment
		switch {
		case len(path) == MaxDepth:
			err = fmt.Errorf("the key has more than the limit of %d parts", MaxDepth)
		case strings.HasPrefix(rest, "["):
			s, rest, err = parseBracket(rest[1:])
		case len(path) == 0:
			s, rest, err = parseName(rest)
		case rest[0] == '.':
			s, rest, err = parseName(rest[1:])
		default:
			err = errors.New(`the key needs a "." after its "]"`)
		}
		if err != nil {
			return nil, "", err
		}
		path = append(path, s)
	}
	return path, rest, nil
}

func parseName(text string) (Segment, string, error) {
	var name []byte
	for ; text != "" && !strings.Contains(".[=", text[:1]); text = text[1:] {
		if text[0] == '\\' && len(text) > 1 {
			text = text[1:]
		}
		name = append(name, text[0])
	}
	if len(name) == 0 {
		return Segment{}, "", errors.New("the key, or a part of it, is empty")
	}
	return Segment{Name: string(name)}, text, nil
}

func parseBracket(text string) (Segment, string, error) {
	if quoted, err := strconv.QuotedPrefix(text); err == nil && text[0] == '"' {
		name, err := strconv.Unquote(quoted)
		if rest, closed := strings.CutPrefix(text[len(quoted):], "]"); closed && err == nil {
			return Segment{Name: name}, rest, nil
		}
	}
	name, rest, closed := strings.Cut(text, "]")
	if !closed || name == "" {
		return Segment{}, "", errors.New(`the key needs an index or a name between "[" and "]"`)
	}
	if len(name) > 1 && name[0] == '\'' && name[len(name)-1] == '\'' {
		return Segment{Name: name[1 : len(name)-1]}, rest, nil
	}
	return Segment{name, strings.Trim(name, "0123456789") == ""}, rest, nil
}
