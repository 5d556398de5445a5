package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"

	"kpkg.dev/kpkg/charts/rendering"
)

// position is where the execution of the templates is.
type position struct {
	// files holds those that are being executed, the innermost last.
	files []*openFile
}

type openFile struct {
	name string
	// frames holds the open sites and loops, the innermost last.
	frames []frame
	// calls counts the calls so far that had the same group and sites.
	calls map[string]int
}

type frame struct {
	label string
	// item names the element of a loop's current round. If that has no name, content stands for it.
	item, content string
}

func (p *position) file() *openFile { return p.files[len(p.files)-1] }

func (p *position) enter(name string) string {
	p.files = append(p.files, &openFile{name: name, calls: map[string]int{}})
	return ""
}

func (p *position) leave() string {
	p.files = p.files[:max(1, len(p.files)-1)]
	return ""
}

func (p *position) open(label string) string {
	p.file().frames = append(p.file().frames, frame{label: label})
	return ""
}

// returnTo drops the frames that a break or a continue has left open within one, and returns that one.
func (p *position) returnTo(label string) *frame {
	f := p.file()
	for i, open := range slices.Backward(f.frames) {
		if open.label == label {
			f.frames = f.frames[:i+1]
			return &f.frames[i]
		}
	}
	return nil
}

func (p *position) close(label string) string {
	if f := p.file(); p.returnTo(label) != nil {
		f.frames = f.frames[:len(f.frames)-1]
	}
	return ""
}

// nextItem starts a round of a loop. Key is a map's key, a list's index, or empty.
func (p *position) nextItem(label string, key, element any) string {
	if loop := p.returnTo(label); loop != nil {
		mapKey, _ := key.(string)
		loop.item, loop.content = cmp.Or(mapKey, nameOf(element)), ""
		if loop.item == "" {
			loop.content = contentOf(element)
		}
	}
	return ""
}

// nameKeys are the fields that say who or what a list's element is, the likeliest first.
var nameKeys = []string{"name", "username", "userName", "user", "login", "id", "email", "host"}

// nameOf returns what tells a list's element from the others, even after its other fields are edited. It may be empty.
func nameOf(element any) string {
	fields := fieldsOf(element)
	if fields == nil {
		return shortText(element)
	}
	for _, key := range nameKeys {
		if name := shortText(fields[key]); name != "" {
			return name
		}
	}
	metadata, _ := fields["metadata"].(map[string]any)
	return shortText(metadata["name"])
}

// contentOf returns a digest of a text, or of a map's own texts and numbers.
func contentOf(element any) string {
	text, _ := element.(string)
	parts, fields := []string{text}, fieldsOf(element)
	for _, key := range sortedKeys(fields) {
		parts = append(parts, key, shortText(fields[key]))
	}
	return shortDigest(parts...)
}

// fieldsOf returns nil for what is no map.
func fieldsOf(element any) map[string]any {
	if values, isValues := element.(common.Values); isValues {
		return values
	}
	fields, _ := element.(map[string]any)
	return fields
}

// shortText returns a number, or a text of one line. For any other value it is empty.
func shortText(value any) string {
	switch value.(type) {
	case string, int, int64, float64:
		if text := fmt.Sprint(value); !strings.Contains(text, "\n") {
			return text
		}
	}
	return ""
}

// nextSlot returns the slot of a call, which is a function with a digest of its arguments.
func (p *position) nextSlot(call string) string {
	f := p.file()
	var items, labels []string
	for _, frame := range f.frames {
		// Within a loop it is the item that counts, and not where the list came from.
		// Content stays out of the group, so that an element which is edited inherits its own draw.
		if frame.item == "" {
			labels = append(labels, cmp.Or(frame.content, frame.label))
		} else {
			items = append(items, frame.item)
		}
	}
	place := f.name + " " + shortDigest(items...) + " " + call + rendering.SitesMark + strings.Join(labels, ",")
	f.calls[place]++
	return place + "#" + strconv.Itoa(f.calls[place])
}
