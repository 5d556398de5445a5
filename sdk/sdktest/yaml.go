package sdktest

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// The SDK may import no YAML library, so this file reads the subset that most files are written in: block and flow
// collections, scalars and comments. Anything else, such as an anchor or a tag, is an error and never a guess.

type yamlKind int

const (
	yamlNull yamlKind = iota
	yamlScalar
	// yamlOpaque is a scalar whose end is known and whose text is not: it has escapes or several lines.
	yamlOpaque
	yamlSequence
	yamlMapping
)

type yamlNode struct {
	kind   yamlKind
	line   int
	text   string
	items  []yamlNode
	fields map[string]yamlNode
}

// value returns the node as decoded JSON in which every scalar is a string, or null if it is opaque.
func (n yamlNode) value() any {
	switch n.kind {
	case yamlScalar:
		return n.text
	case yamlSequence:
		items := make([]any, len(n.items))
		for i, item := range n.items {
			items[i] = item.value()
		}
		return items
	case yamlMapping:
		fields := map[string]any{}
		for key, field := range n.fields {
			fields[key] = field.value()
		}
		return fields
	}
	return nil
}

var (
	blankPattern         = regexp.MustCompile(`^([ \n]|#.*)*`)
	documentStartPattern = regexp.MustCompile(`^--- *\n`)
	documentBreakPattern = regexp.MustCompile(`(?m)^--- *\r?$`)
	keyPattern           = regexp.MustCompile(`^(\w[\w./-]* *:[ \n]|"[\w./-]+" *:|'[\w./-]+' *:)`)
	dashPattern          = regexp.MustCompile(`^-[ \n]`)
	quotedPattern        = regexp.MustCompile(`^(?s:"([^"\\]|\\.)*"|'([^']|'')*')`)
	// A plain scalar ends at a comment, at a colon that makes it a key and, in a flow collection, at punctuation.
	blockPlainPattern = regexp.MustCompile(`^([\pL\pN_^~<=(/.$+]|-[\w-])([^\s:]|:+[^\s:]| +[^\s#:])*`)
	flowPlainPattern  = regexp.MustCompile(`^[\pL\pN_^~<=(/.$+]([^\s:,?\[\]{}]|:[^\s:,?\[\]{}]| +[^\s#:,?\[\]{}])*`)
)

// yamlParser stops at its first error: it then stands at the end of the text, which ends every loop.
type yamlParser struct {
	text string
	pos  int
	err  error
	// breaks counts the line breaks before the offset counted.
	breaks, counted int
}

func parseYAML(text string) (yamlNode, error) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	if strings.ContainsAny(text, "\x00\r\u0085\u2028\u2029\ufeff") {
		return yamlNode{}, errors.New("it has an unusual encoding or line break")
	}
	p := &yamlParser{text: text + "\n"}
	p.take(blankPattern)
	p.take(documentStartPattern)
	root := p.block(-1)
	if p.more() {
		p.fail()
	}
	return root, p.err
}

func (p *yamlParser) rest() string { return p.text[p.pos:] }
func (p *yamlParser) column() int  { return p.pos - strings.LastIndexByte(p.text[:p.pos], '\n') - 1 }

func (p *yamlParser) line() int {
	p.breaks, p.counted = p.breaks+strings.Count(p.text[p.counted:p.pos], "\n"), p.pos
	return p.breaks + 1
}

func (p *yamlParser) startsLine() bool {
	return strings.Trim(p.text[p.pos-p.column():p.pos], " ") == ""
}

func (p *yamlParser) take(pattern *regexp.Regexp) string {
	match := pattern.FindString(p.rest())
	p.pos += len(match)
	return match
}

// more skips spaces and comments, and reports whether anything follows.
func (p *yamlParser) more() bool {
	p.take(blankPattern)
	return p.rest() != ""
}

// skip takes a piece of punctuation, if that comes next.
func (p *yamlParser) skip(mark string) bool {
	found := p.more() && strings.HasPrefix(p.rest(), mark)
	if found {
		p.pos += len(mark)
	}
	return found
}

func (p *yamlParser) fail() {
	if p.err == nil {
		line, _, _ := strings.Cut(p.rest(), "\n")
		p.err = fmt.Errorf("line %d: unsupported YAML at %.40q", p.line(), line)
	}
	p.pos = len(p.text)
}

// block reads the value of a key or a dash that stands in the column parent.
func (p *yamlParser) block(parent int) yamlNode {
	if !p.more() {
		return yamlNode{line: p.line()}
	}
	if p.startsLine() {
		switch column := p.column(); {
		case column >= parent && dashPattern.MatchString(p.rest()):
			return p.blockSequence(column)
		case column <= parent:
			return yamlNode{line: p.line()}
		case keyPattern.MatchString(p.rest()):
			return p.blockMapping(column)
		}
	}
	if strings.ContainsAny(p.rest()[:1], "|>") {
		return p.skipText(parent)
	}
	isPlain := blockPlainPattern.MatchString(p.rest())
	node := p.inline(blockPlainPattern)
	if isPlain && p.more() && p.startsLine() && p.column() > parent {
		return p.skipText(parent)
	}
	return node
}

// skipText passes over the rest of this line, and the lines after it that are blank or indented beyond parent.
func (p *yamlParser) skipText(parent int) yamlNode {
	node, first := yamlNode{kind: yamlOpaque, line: p.line()}, true
	for line := range strings.Lines(p.rest()) {
		content := strings.TrimLeft(line, " ")
		if !first && content != "\n" && len(line)-len(content) <= parent {
			break
		}
		p.pos, first = p.pos+len(line), false
	}
	return node
}

func (p *yamlParser) continuesAt(column int) bool {
	return p.more() && p.startsLine() && p.column() == column
}

func (p *yamlParser) blockSequence(column int) yamlNode {
	node := yamlNode{kind: yamlSequence, line: p.line()}
	for p.continuesAt(column) && p.take(dashPattern) != "" {
		// A map may begin on the line of its dash.
		if p.more() && !p.startsLine() && keyPattern.MatchString(p.rest()) {
			node.items = append(node.items, p.blockMapping(p.column()))
		} else {
			node.items = append(node.items, p.block(column))
		}
	}
	return node
}

func (p *yamlParser) blockMapping(column int) yamlNode {
	node := yamlNode{kind: yamlMapping, line: p.line(), fields: map[string]yamlNode{}}
	for more := true; more; more = p.continuesAt(column) {
		key := p.key()
		node.fields[key] = p.block(column)
	}
	return node
}

func (p *yamlParser) key() string {
	key := p.take(keyPattern)
	if key == "" {
		p.fail()
	}
	return strings.Trim(key, "\"': \n")
}

// inline reads a flow collection or a scalar.
func (p *yamlParser) inline(plain *regexp.Regexp) yamlNode {
	p.more()
	node := yamlNode{line: p.line()}
	switch {
	case p.skip("["):
		node.kind = yamlSequence
		p.flowEntries("]", func() { node.items = append(node.items, p.inline(flowPlainPattern)) })
	case p.skip("{"):
		node.kind, node.fields = yamlMapping, map[string]yamlNode{}
		p.flowEntries("}", func() {
			key := p.key()
			node.fields[key] = p.inline(flowPlainPattern)
		})
	case quotedPattern.MatchString(p.rest()):
		quoted := p.take(quotedPattern)
		node.kind = yamlOpaque
		if text := quoted[1 : len(quoted)-1]; !strings.ContainsAny(text, "\\'\n") {
			node.kind, node.text = yamlScalar, text
		}
	default:
		switch text := p.take(plain); text {
		case "":
			p.fail()
		case "~", "null", "Null", "NULL":
		default:
			node.kind, node.text = yamlScalar, text
		}
	}
	return node
}

func (p *yamlParser) flowEntries(closer string, readEntry func()) {
	for p.err == nil && !p.skip(closer) {
		readEntry()
		if !p.skip(",") && !strings.HasPrefix(p.rest(), closer) {
			p.fail()
		}
	}
}
