package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/charts/rendering"
)

// sitesMark parts a slot into its group, which names the file, the loops' items and the call, and the sites that led to the call.
const sitesMark = " @"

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
	// label is empty for a loop.
	label string
	// item is that of a loop's current round.
	item   string
	rounds int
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

func (p *position) openSite(label string) string {
	p.file().frames = append(p.file().frames, frame{label: label})
	return ""
}

func (p *position) openLoop() string { return p.openSite("") }

func (p *position) close() string {
	f := p.file()
	f.frames = f.frames[:max(0, len(f.frames)-1)]
	return ""
}

// nextItem starts a round of the innermost loop. Key is a map's key, a list's index, or empty.
func (p *position) nextItem(key, element any) string {
	if frames := p.file().frames; len(frames) > 0 {
		loop := &frames[len(frames)-1]
		loop.rounds++
		mapKey, _ := key.(string)
		loop.item = cmp.Or(mapKey, nameOf(element), strconv.Itoa(loop.rounds))
	}
	return ""
}

// nameKeys are the fields that say who or what a list's element is, the likeliest first.
var nameKeys = []string{"name", "username", "userName", "user", "login", "id", "email", "metadata", "host"}

// nameOf returns what tells a list's element from the others, even after its other fields are edited. It may be empty.
func nameOf(element any) string {
	switch element := element.(type) {
	case string:
		if !strings.Contains(element, "\n") {
			return element
		}
	case int, int64, float64:
		return fmt.Sprint(element)
	case common.Values:
		return nameOf(element.AsMap())
	case map[string]any:
		for _, key := range nameKeys {
			if name := nameOf(element[key]); name != "" {
				return name
			}
		}
	}
	return ""
}

// nextSlot returns the slot of a call, which is a function with a digest of its arguments.
func (p *position) nextSlot(call string) string {
	f := p.file()
	var items, labels []string
	for _, frame := range f.frames {
		if frame.label != "" {
			labels = append(labels, frame.label)
		} else if frame.item != "" {
			items = append(items, frame.item)
		}
	}
	place := f.name + " " + shortDigest(items...) + " " + call + sitesMark + strings.Join(labels, ",")
	f.calls[place]++
	return place + "#" + strconv.Itoa(f.calls[place])
}

func splitSlot(slot string) (group string, labels []string) {
	mark := strings.LastIndex(slot, sitesMark)
	if mark < 0 {
		return slot, nil
	}
	sites, _, _ := strings.Cut(slot[mark+len(sitesMark):], "#")
	return slot[:mark], strings.FieldsFunc(sites, func(r rune) bool { return r == ',' })
}

// orphans holds, by group and in the order in which they were drawn, the draws whose sites the chart no longer has.
// A new version has mostly just edited the line or moved it into a helper, so the group's new slots inherit them.
type orphans map[string][]rendering.Draw

func findOrphans(draws rendering.Draws, labels sets.Set[string]) orphans {
	inherited := sets.New[string]()
	var slots []string
	for _, slot := range slices.Sorted(maps.Keys(draws)) {
		if group, sites := splitSlot(slot); labels.HasAll(sites...) {
			inherited.Insert(group + string(draws[slot].Value))
		} else {
			slots = append(slots, slot)
		}
	}
	slices.SortStableFunc(slots, func(a, b string) int { return cmp.Compare(draws[a].Turn, draws[b].Turn) })
	found := orphans{}
	for _, slot := range slots {
		group, _ := splitSlot(slot)
		if value := group + string(draws[slot].Value); !inherited.Has(value) {
			inherited.Insert(value)
			found[group] = append(found[group], draws[slot])
		}
	}
	return found
}

// take returns the draw that a new slot inherits, if there is one.
func (o orphans) take(slot string) (rendering.Draw, bool) {
	group, _ := splitSlot(slot)
	if len(o[group]) == 0 {
		return rendering.Draw{}, false
	}
	draw := o[group][0]
	o[group] = o[group][1:]
	return draw, true
}
