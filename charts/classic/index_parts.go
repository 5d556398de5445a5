package classic

import (
	"bytes"
	"errors"
	"runtime"
	"slices"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
)

const (
	// partBytes is the least size of a part. The parser's tree takes some thirty times the memory of its text.
	partBytes = 128 << 10
	// maxParsers bounds the parts that are in memory at once.
	maxParsers = 4
)

// parseInParts reads an index that is laid out as Helm writes it, a few charts at a time, since the parser
// can't stream. It reports false for any other, and for any fault: the whole must then be parsed.
//
// The cuts go by indentation alone. One that falls within a quoted string or
// brackets leaves those unclosed in the part before it, which the parser refuses.
func parseInParts(data []byte, size int) ([]Entry, bool) {
	const key = "\nentries:\n"
	before, rest, found := bytes.Cut(data, []byte(key))
	if !found {
		return nil, false
	}
	parts, after := cutCharts(rest, size)
	// An empty map in their place shows that the key is the index's own, and not a line of some string.
	var frame document
	err := yaml.Unmarshal(slices.Concat(before, []byte("\nentries: {}\n"), after), &frame)
	if err != nil || frame.APIVersion == "" || frame.Entries == nil {
		return nil, false
	}
	entries := make([][]Entry, len(parts))
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxParsers))
	for i, part := range parts {
		group.Go(func() (err error) {
			entries[i], err = parsePart(slices.Concat([]byte(key), part))
			return err
		})
	}
	if group.Wait() != nil {
		return nil, false
	}
	return slices.Concat(entries...), true
}

// cutCharts cuts the indented lines that text starts with, each time before a chart's name. After is what follows them.
func cutCharts(text []byte, size int) (parts [][]byte, after []byte) {
	start, end, nameIndent := 0, 0, 0
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		blank := len(bytes.TrimSpace(content)) == 0 || content[0] == '#'
		if !blank && indent == 0 {
			break
		}
		if !blank && nameIndent == 0 {
			nameIndent = indent
		}
		startsChart := !blank && indent == nameIndent && 'a' <= content[0] && content[0] <= 'z'
		if startsChart && end-start >= size {
			parts, start = append(parts, text[start:end]), end
		}
		end += len(line)
	}
	return append(parts, text[start:end]), text[end:]
}

func parsePart(text []byte) ([]Entry, error) {
	var tree yaml.Node
	if err := yaml.Unmarshal(text, &tree); err != nil {
		return nil, err
	}
	// The parser bounds how far aliases expand in one document, and so must see them all together.
	if hasAlias(&tree) {
		return nil, errors.New("it has an alias")
	}
	var part document
	if err := fatal(tree.Decode(&part)); err != nil {
		return nil, err
	}
	return part.Entries.valid(), nil
}

func hasAlias(node *yaml.Node) bool {
	return node.Kind == yaml.AliasNode || slices.ContainsFunc(node.Content, hasAlias)
}
