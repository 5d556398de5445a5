package pkgformat

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// keyPath names a place in the values, as in a.b[0].c or labels[example.com/tier].
type keyPath []segment

type segment struct {
	name    string
	isIndex bool // a number in brackets: an index, unless the schema wants a map there
}

func (p keyPath) member(name string) keyPath { return append(slices.Clip(p), segment{name: name}) }
func (p keyPath) index(i string) keyPath     { return append(slices.Clip(p), segment{i, true}) }

// String gives the form that parseKey reads.
func (p keyPath) String() string {
	var out strings.Builder
	for i, s := range p {
		quoted := strconv.Quote(s.name)
		switch {
		case s.name == "" || quoted != `"`+s.name+`"` || strings.ContainsAny(s.name, "[]'"):
			out.WriteString("[" + quoted + "]")
		case s.isIndex || strings.ContainsAny(s.name, ".="):
			out.WriteString("[" + s.name + "]")
		case i > 0:
			out.WriteString("." + s.name)
		default:
			out.WriteString(s.name)
		}
	}
	return out.String()
}

// parseKey reads a key, which ends with the text or at its "=". Rest starts
// there. Errors don't quote the text, since it may hold a secret.
func parseKey(text string) (path keyPath, rest string, err error) {
	for rest = text; len(path) == 0 || rest != "" && rest[0] != '='; {
		var s segment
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

func parseName(text string) (segment, string, error) {
	var name []byte
	for ; text != "" && !strings.Contains(".[=", text[:1]); text = text[1:] {
		if text[0] == '\\' && len(text) > 1 {
			text = text[1:]
		}
		name = append(name, text[0])
	}
	if len(name) == 0 {
		return segment{}, "", errors.New("the key, or a part of it, is empty")
	}
	return segment{name: string(name)}, text, nil
}

func parseBracket(text string) (segment, string, error) {
	if quoted, err := strconv.QuotedPrefix(text); err == nil && text[0] == '"' {
		name, err := strconv.Unquote(quoted)
		if rest, closed := strings.CutPrefix(text[len(quoted):], "]"); closed && err == nil {
			return segment{name: name}, rest, nil
		}
	}
	name, rest, closed := strings.Cut(text, "]")
	if !closed || name == "" {
		return segment{}, "", errors.New(`the key needs an index or a name between "[" and "]"`)
	}
	if len(name) > 1 && name[0] == '\'' && name[len(name)-1] == '\'' {
		return segment{name: name[1 : len(name)-1]}, rest, nil
	}
	return segment{name, strings.Trim(name, "0123456789") == ""}, rest, nil
}

// parseAssignment splits KEY=VALUE. Form says what to write instead.
func parseAssignment(flag, form, arg string) (keyPath, string, error) {
	path, rest, err := parseKey(arg)
	if err == nil && rest == "" {
		err = errors.New(`there is no "="`)
	}
	if err != nil {
		return nil, "", fmt.Errorf("%s takes %s, but %w", flag, form, err)
	}
	return path, rest[1:], nil
}
