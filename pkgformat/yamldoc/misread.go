package yamldoc

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// misreading is a way in which YAML may have taken part of an unquoted value for syntax, with no error.
// It matters for secrets, which are full of punctuation, and which no plan shows.
type misreading int

const (
	readAsWritten misreading = iota
	readAsAnchor             // key: &x, or key: &a b, where no alias uses the anchor
	readAsTag                // key: !x, or key: ! b
	readAsComment            // key: #x
	cutAtComment             // key: abc #def
	cutAtComma               // {key: abc,def}
	readAsKey                // {key:abc}
	readAsBlock              // key: >1, or key: |, with no lines
)

// misreadings holds the scalars of one file that were not plainly read as written.
type misreadings map[*yaml.Node]misreading

// findMisreadings compares parsed documents with their text. The parser's own account of
// comments won't do: it hangs them on whichever node is near, or drops them.
func findMisreadings(text []byte, roots []*yaml.Node) misreadings {
	f := misreadingFinder{cursor: newCursor(text), found: misreadings{}, aliased: map[*yaml.Node]bool{}}
	for _, root := range roots {
		f.noteAliases(root)
	}
	for _, root := range roots {
		f.visit(root)
	}
	return f.found
}

type misreadingFinder struct {
	cursor
	found   misreadings
	aliased map[*yaml.Node]bool
}

func (f *misreadingFinder) noteAliases(n *yaml.Node) {
	if n.Kind == yaml.AliasNode {
		f.aliased[n.Alias] = true
	}
	for _, child := range n.Content {
		f.noteAliases(child)
	}
}

func (f *misreadingFinder) visit(n *yaml.Node) {
	switch n.Kind {
	case yaml.ScalarNode:
		f.note(n, f.inScalar(n))
	case yaml.MappingNode:
		f.visitMapping(n)
	case yaml.SequenceNode:
		for _, item := range n.Content {
			f.visit(item)
		}
	}
}

func (f *misreadingFinder) visitMapping(n *yaml.Node) {
	var previous *yaml.Node
	for key, value := range Pairs(n) {
		// In flow style an empty value has no position of its own, so it is found from its key.
		if isEmpty(value) && key.Kind == yaml.ScalarNode {
			afterColon, hasColon := bytes.CutPrefix(bytes.TrimLeft(afterScalar(f.seek(key), key), blanks), []byte(":"))
			switch {
			case hasColon && startsWithComment(afterColon):
				f.note(value, readAsComment)
			case !hasColon && n.Style&yaml.FlowStyle != 0 && !strings.HasSuffix(key.Value, ":"):
				f.note(value, readAsKey)
				if previous != nil && previous.Kind == yaml.ScalarNode && isPlain(previous) {
					f.note(previous, cutAtComma)
				}
			}
		}
		f.visit(value)
		if f.found[value] == readAsComment {
			value.Line = key.Line // the parser gives that of the next token
		}
		previous = value
	}
}

func (f *misreadingFinder) note(n *yaml.Node, m misreading) {
	if m != readAsWritten && f.found[n] == readAsWritten {
		f.found[n] = m
	}
}

var (
	scalarTags = []string{"!!str", "!!binary", "!!int", "!!float", "!!bool", "!!null"}
	// bareTag is a lone "!", which the parser leaves out of the node.
	bareTag = regexp.MustCompile(`\A(&\S+\s+)?!(\s|\z)`)
	// scalarProperty is an anchor or a tag.
	scalarProperty = regexp.MustCompile(`\A[&!]\S*\s*`)
	quotedScalar   = regexp.MustCompile(`\A(?s:"([^"\\]|\\.)*"|'([^']|'')*')`)
)

func (f *misreadingFinder) inScalar(n *yaml.Node) misreading {
	source := f.seek(n)
	tagged := n.Style&yaml.TaggedStyle != 0
	switch {
	case n.Anchor != "" && !f.aliased[n]:
		return readAsAnchor
	case tagged && !slices.Contains(scalarTags, n.ShortTag()), startsWithProperty(source) && bareTag.Match(source):
		return readAsTag
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && n.Value == "":
		return readAsBlock
	case !isPlain(n) || !startsWithComment(afterScalar(source, n)):
		return readAsWritten
	case isEmpty(n):
		return readAsComment
	case IsNull(n):
		return readAsWritten
	}
	return cutAtComment
}

func isPlain(n *yaml.Node) bool { return n.Style&^yaml.TaggedStyle == 0 }
func isEmpty(n *yaml.Node) bool { return IsNull(n) && n.Value == "" }

const (
	blanks     = " \t"
	lineBreaks = "\n\r\u0085\u2028\u2029"
)

func startsWithComment(source []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(source, blanks), []byte("#"))
}

func startsWithProperty(source []byte) bool {
	return bytes.HasPrefix(source, []byte("&")) || bytes.HasPrefix(source, []byte("!"))
}

// afterScalar returns what follows a plain or quoted scalar, with which source starts.
func afterScalar(source []byte, n *yaml.Node) []byte {
	for startsWithProperty(source) {
		source = source[len(scalarProperty.Find(source)):]
	}
	if !isPlain(n) {
		return source[len(quotedScalar.Find(source)):]
	}
	// A plain scalar differs from its source only in white space, where lines were folded.
	isSpace := func(r rune) bool { return r == ' ' || r == '\t' || isLineBreak(r) }
	for word := range strings.FieldsFuncSeq(n.Value, isSpace) {
		source = bytes.TrimPrefix(bytes.TrimLeftFunc(source, isSpace), []byte(word))
	}
	return source
}

func isLineBreak(r rune) bool {
	printableASCII := r >= ' ' && r < utf8.RuneSelf
	return !printableASCII && strings.ContainsRune(lineBreaks, r)
}

// cursor finds positions in a text, counted as the parser counts them. It moves only forward.
type cursor struct {
	rest         []byte
	line, column int
}

func newCursor(text []byte) cursor { return cursor{rest: text, line: 1, column: 1} }

// seek returns the text from a node's start.
func (c *cursor) seek(n *yaml.Node) []byte { return c.moveTo(n.Line, n.Column) }

func (c *cursor) isBefore(line, column int) bool {
	if c.line == line {
		return c.column < column
	}
	return c.line < line
}

func (c *cursor) moveTo(line, column int) []byte {
	for len(c.rest) > 0 && c.isBefore(line, column) {
		r, size := utf8.DecodeRune(c.rest)
		c.rest = c.rest[size:]
		c.column++
		startsCRLF := r == '\r' && bytes.HasPrefix(c.rest, []byte("\n"))
		if isLineBreak(r) && !startsCRLF {
			c.line, c.column = c.line+1, 1
		}
	}
	return c.rest
}
