package yamldoc

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// pasteMarks are what copying from a web page or a chat leaves. The parser trips over them lines later, if at all.
var pasteMarks = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile("(?m)^```"), "a Markdown code fence: delete the lines of ```"},
	{regexp.MustCompile(`(?m)(^ *-?|:)\x{A0}`), "a no-break space (U+00A0): type an ordinary space there"},
}

var yamlLine = regexp.MustCompile(`^line (\d+): (.*)`)

// syntaxError words the parser's error. It quotes no value, since any may be a secret.
func syntaxError(file string, text []byte, err error) error {
	for _, mark := range pasteMarks {
		if at := mark.pattern.FindIndex(text); at != nil {
			return errorAt(file, 1+bytes.Count(text[:at[0]], []byte("\n")), "not valid YAML: it has %s", mark.cause)
		}
	}
	place, line, problem := file, 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if m := yamlLine.FindStringSubmatch(problem); m != nil {
		place, problem = file+":"+m[1], m[2]
		line, _ = strconv.Atoi(m[1]) // only digits
	}
	key, valueLine := findUnquotedValue(text, line, problem)
	switch {
	case len(key) > 0:
		return errorAt(file, valueLine, "not valid YAML: the value of %s has characters that YAML reads as syntax: quote it", key)
	case unknownAnchor.MatchString(problem):
		// The parser quotes the name, which may be a password that starts with "*".
		problem = `an alias has no anchor (quote text that starts with "*")`
	case strings.HasPrefix(problem, "exceeded max depth"):
		return fmt.Errorf("%s: nested deeper than the limit of %d levels", file, MaxDepth)
	case strings.Contains(problem, "cannot start any token"):
		problem += ` (indent with spaces, not tabs, and quote text that starts with "@" or "%")`
	case strings.Contains(problem, "expected comment or line break"), strings.Contains(problem, "expected alphabetic or numeric"):
		problem += ` (quote text that starts with ">" or "*")`
	}
	return fmt.Errorf("%s: not valid YAML: %s", place, problem)
}

const (
	// beforeValue matches what can lead up to a value.
	beforeValue = `(?m)(?:[:-][ \t]+|[\[,][ \t]*|^[ \t]*)`
	// These bound the work of finding the value to blame.
	maxReparsedBytes = 4 << 20
	maxSuspects      = 100
	maxAliasBytes    = 4096
)

// The parser's errors that an unquoted value can cause, and the text that causes them. Group 1 is where the trouble starts.
var (
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)

	badIndicator   = regexp.MustCompile(`alphabetic or numeric|cannot start any token|comment or line break|indentation indicator|tag|URI|UTF-8 octet|expected '[>!]'|whitespace or line break`)
	indicatorValue = regexp.MustCompile(beforeValue + "([*&!@%|>`])")

	// joinedAnchor can cause any error: the anchor ends at the punctuation, and the rest is read as whatever it looks like.
	// An alias is found to be unknown first, unless a quote follows.
	joinedAnchor = regexp.MustCompile(beforeValue + `(&[-\w]+[^-\w\s]|\*[-\w]+[^-\w\s]['"])`)

	unclosedFlow = regexp.MustCompile(`expected ',' or '([\]}])'|expected node content`)
	// swallowedFlow is a comment or a tag that takes a closing bracket or a comma with it.
	swallowedFlow = regexp.MustCompile(`[ \t\[,](#.*[,\]}]|!\S*[,\]}])`)
)

// findUnquotedValue returns the key and line of the value that caused a syntax error, or no key. The parser names
// no key, and for an alias no line. line is the parser's, which may be that before the value, or the start of its map.
func findUnquotedValue(text []byte, line int, problem string) (KeyPath, int) {
	text = text[:min(len(text), maxReparsedBytes)]
	lines := newCursor(text)
	from := len(text) - len(lines.moveTo(line, 1))
	p := prefixParser{text: text, budget: maxReparsedBytes}
	var key KeyPath
	var value *yaml.Node
	switch alias := unknownAnchor.FindStringSubmatch(problem); {
	case alias != nil && len(alias[1]) <= maxAliasBytes:
		key, value = p.firstValue(regexp.MustCompile(beforeValue+`(\*`+regexp.QuoteMeta(alias[1])+`)(?:[^-\w]|$)`), 0, len(text))
	case unclosedFlow.MatchString(problem):
		key, value = p.firstValue(swallowedFlow, from, len(text))
	case badIndicator.MatchString(problem):
		key, value = p.firstValue(indicatorValue, from, len(text)-len(lines.moveTo(line+2, 1)))
	}
	if value == nil {
		key, value = p.firstValue(joinedAnchor, 0, len(text))
	}
	if value == nil {
		return nil, 0
	}
	return key, value.Line
}

// prefixParser parses the starts of a broken text, up to a number of bytes in all.
type prefixParser struct {
	text   []byte
	budget int
}

// firstValue returns the first value in a part of the text that a pattern matches, and its key.
func (p *prefixParser) firstValue(suspect *regexp.Regexp, from, to int) (KeyPath, *yaml.Node) {
	for _, match := range suspect.FindAllSubmatchIndex(p.text[from:to], maxSuspects) {
		key, value := p.valueAt(p.text[:from+match[2]])
		if value != nil {
			return key, value
		}
	}
	return nil, nil
}

// valueAt returns the plain value that would go on where prefix ends, and its key. In a comment or in quoted text there is none.
func (p *prefixParser) valueAt(prefix []byte) (KeyPath, *yaml.Node) {
	const placeholder = "kpkg-placeholder"
	text := slices.Concat(prefix, []byte(placeholder+"\n"))
	for range MaxDepth {
		p.budget -= len(text)
		if p.budget < 0 {
			break
		}
		roots, err := decodeYAML(text)
		if err == nil && len(roots) > 0 {
			key, last := lastValue(roots[len(roots)-1])
			if isPlain(last) && strings.HasSuffix(last.Value, placeholder) {
				return key, last
			}
		}
		// The parser says which bracket is still open.
		open := unclosedFlow.FindStringSubmatch(fmt.Sprint(err))
		if open == nil || open[1] == "" {
			break
		}
		text = append(text, open[1]...)
	}
	return nil, nil
}

func lastValue(n *yaml.Node) (KeyPath, *yaml.Node) {
	var at KeyPath
	for len(n.Content) > 0 && len(at) < MaxDepth {
		last := len(n.Content) - 1
		if n.Kind == yaml.MappingNode {
			at = at.Member(n.Content[last-1].Value)
		} else {
			at = at.Index(strconv.Itoa(last))
		}
		n = n.Content[last]
	}
	return at, n
}
