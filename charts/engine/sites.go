package engine

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A site is a loop, or an action or block that may draw, itself or through another template. Instrumented templates
// tell the drawer which sites they are in, so that a draw doesn't depend on how many came before it.

// siteWords are the words that make an action a site.
var siteWords = sets.New(chanceFuncs...).Insert("include", "template", "tpl")

// keyVariable finds the variable that holds a map's key in a range action.
var keyVariable = regexp.MustCompile(`^\s*range\s*(\$\w*)\s*,`)

// instrument marks the files and sites of a chart and its subcharts.
// A file so draws the same when it is included for a checksum as when it is rendered, and one file's draws don't move another's.
func instrument(c *chart.Chart) {
	templates := make([]*common.File, len(c.Templates)) // aliases of one subchart share their files
	for i, file := range c.Templates {
		if file == nil {
			continue
		}
		text := markSites(file.Name, string(file.Data))
		if !strings.HasPrefix(path.Base(file.Name), "_") {
			text = fmt.Sprintf("{{kpkgEnter %q}}%s{{kpkgLeave}}", path.Join(c.ChartFullPath(), file.Name), text)
		}
		templates[i] = &common.File{Name: file.Name, Data: []byte(text)}
	}
	c.Templates = templates
	for _, sub := range c.Dependencies() {
		instrument(sub)
	}
}

// markSites adds actions that print nothing. It adds no line, and leaves the trim markers outermost.
// It works on the text because a parse tree doesn't say where an action or a block ends.
func markSites(file, text string) string {
	var marked strings.Builder
	// blocks holds the labels of the open blocks. That of one which is no site is empty.
	var blocks []string
	copied, alike := 0, map[string]int{}
	for a, found := nextAction(text, 0); found; a, found = nextAction(text, a.end) {
		code, keyword, label := text[a.start:a.end], a.keyword(), ""
		// Nothing can be put before an else.
		mayDraw := keyword != "else" && siteWords.HasAny(a.words...)
		if mayDraw || keyword == "range" {
			// The label is that of the line so far, so it stays when a new version of the chart changes other lines.
			lineStart := copied + strings.LastIndexByte(text[copied:a.start], '\n') + 1
			line := strings.TrimSpace(text[lineStart:a.end])
			alike[line]++
			label = shortDigest(file, line, strconv.Itoa(alike[line]))
			code = fmt.Sprintf("kpkgOpen %q}}{{%s", label, code)
		}
		switch {
		case keyword == "range":
			key := `""`
			if match := keyVariable.FindStringSubmatch(text[a.start:a.end]); match != nil {
				key = match[1]
			}
			code += fmt.Sprintf("}}{{kpkgItem %q %s .", label, key)
			fallthrough
		case slices.Contains([]string{"if", "with", "define", "block"}, keyword):
			blocks, label = append(blocks, label), ""
		case keyword == "end" && len(blocks) > 0:
			blocks, label = blocks[:len(blocks)-1], blocks[len(blocks)-1]
		}
		if label != "" {
			code += fmt.Sprintf("}}{{kpkgClose %q", label)
		}
		if len(code) > a.end-a.start {
			marked.WriteString(text[copied:a.start] + code)
			copied = a.end
		}
	}
	return marked.String() + text[copied:]
}

func shortDigest(parts ...string) string {
	return fmt.Sprintf("%.5x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

// action is what lies between a pair of delimiters and their trim markers.
type action struct {
	start, end int
	// words holds its identifiers, variables and fields. A comment has none.
	words []string
}

func (a action) keyword() string {
	if len(a.words) == 0 {
		return ""
	}
	keyword, _, _ := strings.Cut(a.words[0], ".") // as in {{if.Values.on}}
	return keyword
}

// nextAction returns the first action from a position on. It finds none that is broken.
func nextAction(text string, from int) (a action, found bool) {
	opening := strings.Index(text[from:], "{{")
	if opening < 0 {
		return a, false
	}
	a.start = from + opening + len("{{")
	if isTrimMarker(text, a.start, a.start+1) {
		a.start += len("- ")
	}
	if strings.HasPrefix(text[a.start:], "/*") {
		length := strings.Index(text[a.start:], "*/")
		a.end = a.start + length
		return a, length >= 0
	}
	for a.end = a.start; ; {
		length := strings.IndexAny(text[a.end:], "\"`'}")
		if length < 0 {
			return a, false
		}
		a.words = slices.AppendSeq(a.words, strings.FieldsFuncSeq(text[a.end:a.end+length], isOutsideWord))
		a.end += length
		if strings.HasPrefix(text[a.end:], "}}") {
			break
		}
		quoted, err := strconv.QuotedPrefix(text[a.end:])
		if err != nil {
			return a, false
		}
		a.end += len(quoted)
	}
	if a.end-a.start >= len(" -") && isTrimMarker(text, a.end-1, a.end-2) {
		a.end -= len(" -")
	}
	return a, true
}

func isTrimMarker(text string, minus, space int) bool {
	return max(minus, space) < len(text) && text[minus] == '-' && strings.IndexByte(" \t\r\n", text[space]) >= 0
}

func isOutsideWord(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.$", r)
}
