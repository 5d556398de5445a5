package object

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
)

// FieldPatterns are the fields that an object's [protocol.IgnoreFieldsAnnotation] names.
type FieldPatterns []*regexp.Regexp

var (
	// patternText is one entry. A comma or a space ends it, unless that is in a list item's key.
	patternText = regexp.MustCompile(`(?:\[[^\]]*\]|[^\s,])+`)
	unquote     = strings.NewReplacer(`"`, "", "'", "")
)

// IgnoredFields reads an object's patterns. It returns those that are well-formed, even with an error.
func IgnoredFields(obj *Object) (patterns FieldPatterns, err error) {
	for _, text := range patternText.FindAllString(Annotation(obj, protocol.IgnoreFieldsAnnotation), -1) {
		plain := strings.TrimPrefix(unquote.Replace(text), ".")
		if plain == "" || strings.ContainsAny(plain[:1], "/${[-") || strings.Count(plain, "[") != strings.Count(plain, "]") {
			err = fmt.Errorf("%s: %.60q in the annotation %s is not a field\nWrite it as `kpkg verify` does, such as .spec.replicas or .webhooks[*].failurePolicy",
				IDOf(obj), text, protocol.IgnoreFieldsAnnotation)
			continue
		}
		expression := strings.NewReplacer(`\[\*\]`, `\[[^\]]*\]`, `\[\]`, `\[[^\]]*\]`, `\*`, `.*`).Replace(regexp.QuoteMeta("." + plain))
		if pattern, tooLarge := regexp.Compile("^" + expression + "$"); tooLarge == nil {
			patterns = append(patterns, pattern)
		}
	}
	return patterns, err
}

// Match reports whether a pattern names the field at a path.
func (patterns FieldPatterns) Match(path string) bool {
	path = unquote.Replace(path)
	return slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(path) })
}
