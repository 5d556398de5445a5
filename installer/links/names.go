package links

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/message"
)

// maxSearches bounds the searches for a near miss, each of which reads every candidate.
const maxSearches = 200

// confusedWith pairs the kinds that pods refer to in nearly the same words.
var confusedWith = map[string]string{"ConfigMap": object.KindSecret, object.KindSecret: "ConfigMap"}

func (c *checker) maySearch() bool {
	c.searches++
	return c.searches <= maxSearches
}

func (c *checker) suggest(word string, known ...[]string) string {
	if !c.maySearch() {
		return ""
	}
	return message.Suggest(word, slices.Concat(known...))
}

// follow returns the object that a field names, or nil. Its absence is reported, at worst with the given severity.
func (c *checker) follow(from *node, field string, id object.ID, worst Severity) *node {
	if n := c.byID[id]; n != nil {
		return n
	}
	if id.Name == "" || builtIn(id) || c.makers.promises(id) {
		return nil
	}
	obj, known := c.outside.Objects[id]
	if obj != nil {
		c.byID[id] = newNode(Object{Object: obj})
		return c.byID[id]
	}
	severity, verdict := Warning, "isn't among these objects"
	if !known {
		c.asked.Objects[id] = true
	} else {
		c.asked.Names[kindIn(id)] = true
		severity, verdict = from.absent(worst, "doesn't exist", c.makers.of(createVerb, id))
	}
	name := id.String()
	if id.Namespace != "" && id.Namespace != from.id.Namespace {
		name += " in namespace " + id.Namespace
	}
	near := c.suggest(id.Name, c.names[kindIn(id)], c.outside.Names[kindIn(id)])
	if home := c.homes[anywhere(id)]; home != "" {
		near = fmt.Sprintf("the one in namespace %s", home)
	} else if near == id.Name {
		near, verdict = "", "this change deletes"
	} else if other := (object.ID{Kind: confusedWith[id.Kind], Namespace: id.Namespace, Name: id.Name}); near == "" && c.byID[other] != nil {
		near = other.String()
	}
	c.report(severity, from.end(field), End{ID: id}, near, "names %s, which %s", name, verdict)
	return nil
}

// checkKind warns of a slip that would hide all of an object's links. The kind may also be newer than kpkg.
func (c *checker) checkKind(n *node) {
	known := object.StableKinds[n.GetAPIVersion()]
	if known == nil || slices.Contains(known, n.GetKind()) {
		return
	}
	near := c.suggest(n.GetKind(), known)
	c.report(Warning, n.end("kind"), End{}, near, "is of a kind that %s doesn't have, so not all of its links are checked", n.GetAPIVersion())
}

// absent weighs the known absence of what an object links to, which the maker, if there is one, may yet supply.
func (n *node) absent(worst Severity, verdict string, maker *node) (Severity, string) {
	switch {
	case worst == Warning:
		return Warning, verdict
	case n.source.Partial:
		return Warning, verdict + ", as far as can be foreseen"
	case maker != nil:
		return Warning, fmt.Sprintf("%s, unless %s leads to that", verdict, maker.id)
	}
	return Error, verdict
}

func (c *checker) checkKey(from *node, field, key string, holder *node) {
	if holder.keys == nil {
		holder.keys = map[string]bool{}
		for _, part := range []string{"data", "stringData", "binaryData"} {
			value, _, _ := unstructured.NestedFieldNoCopy(holder.Object.Object, part)
			entries, _ := value.(map[string]any)
			for key := range entries {
				holder.keys[key] = true
			}
		}
	}
	// The token controller fills in the Secret of a service account.
	if holder.keys[key] || holder.annotations["kubernetes.io/service-account.name"] != "" {
		return
	}
	// One with no keys at all is a placeholder, for a controller or a person to fill.
	severity, verdict := from.absent(errorIf(len(holder.keys) > 0), "has no such key", c.makers.of(changeVerb, holder.id))
	to, near := holder.end("metadata.name"), ""
	if c.maySearch() {
		near = message.Suggest(key, slices.Collect(maps.Keys(holder.keys)))
	}
	c.report(severity, from.end(field), to, near, "names the key %s of %s, which %s", key, to, verdict)
}

// nearest is suggest for a short list, in which a sole entry is the obvious choice.
func (c *checker) nearest(word string, known []string) string {
	if len(known) == 1 {
		return known[0]
	}
	return c.suggest(word, known)
}

// having words the few things that an object has instead.
func having(things []string) string {
	const most = 8
	switch {
	case len(things) == 0:
		return "none"
	case len(things) > most:
		return fmt.Sprintf("only %s and %d more", strings.Join(things[:most], ", "), len(things)-most)
	}
	return "only " + strings.Join(things, ", ")
}

// unique reports the second use of a name in one of an object's lists. Seen maps names to their fields.
func (c *checker) unique(n *node, seen map[string]string, what, name, field string) {
	if first, used := seen[name]; !used {
		seen[name] = field
	} else if name != "" {
		c.report(Error, n.end(field), n.end(first), "", "has two %s named %s: %s and %s", what, name, first, field)
	}
}
