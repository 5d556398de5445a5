package planfile

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/secret"
)

// ValueFlags names the flags whose arguments hold values, and so may hold secrets.
var ValueFlags = []string{"set", "set-string", "set-literal", "set-json"}

// KeyOf returns what a withheld argument of one of [ValueFlags] is known by.
func KeyOf(argument string) string {
	key, _, _ := strings.Cut(argument, "=")
	return key
}

var (
	sensitiveName = regexp.MustCompile(`(?i)pass|pwd|secret|token|key|cred|auth|private|salt|licen[sc]e|dsn`)
	urlWithLogin  = regexp.MustCompile(`(://[^/\s:@]*:)[^/\s@]+@`)
	// A digest in an object may be of a Secret, as in the annotation that restarts pods when that changes. An image's is left.
	digest = regexp.MustCompile(`(@sha256:)?\b[0-9a-f]{32,}\b|sha256 [0-9a-f]{12}\b|(?m)(: "?)[0-9a-f]{8,31}("?)$`)
)

// scrub hides known secrets, passwords in URLs, and the digests from which a secret could be guessed.
func scrub(text string, redactor *secret.Redactor) string {
	return scrubUnknown(redactor.Text(text))
}

// scrubUnknown is the part of [scrub] that needs to know no secret.
func scrubUnknown(text string) string {
	text = urlWithLogin.ReplaceAllString(text, "${1}"+secret.Mask+"@")
	return digest.ReplaceAllStringFunc(text, func(found string) string {
		isNumber := strings.Trim(found, ": 0123456789") == ""
		switch {
		case strings.HasPrefix(found, "@") || isNumber:
			return found
		case strings.HasPrefix(found, ": "):
			return ": " + secret.Mask
		}
		return secret.Mask
	})
}

func scrubAll(texts []string, redactor *secret.Redactor) (scrubbed []string) {
	for _, text := range texts {
		scrubbed = append(scrubbed, scrub(text, redactor))
	}
	return scrubbed
}

const (
	// minContained is the shortest value that is looked for inside a Secret's data. A shorter one would be there by chance.
	minContained = 4
	// minDistinct is the shortest of a Secret's values that is masked elsewhere whatever its key. Secrets also hold names such as "admin".
	minDistinct = 12
)

// exposure is where a plan puts values.
type exposure struct {
	// secretData holds that of its Secrets, and public the other objects as JSON.
	secretData []string
	public     strings.Builder
	// unmarked says that a chart makes Secrets. It marks no value as secret, and may encode or hash any.
	unmarked bool
	// long holds the data of charts' Secrets that no other object would have by chance.
	long []string
}

func exposureOf(p *plan.Plan) *exposure {
	e := &exposure{}
	for _, m := range p.Members {
		for _, o := range m.Objects {
			_, after := o.States()
			switch {
			case after == nil:
			case object.Is(after, object.KindSecret):
				for _, value := range object.Field[map[string][]byte](after, "data") {
					e.secretData = append(e.secretData, string(value))
					if m.Result.Chart != nil && len(value) >= minDistinct && !bytes.Contains(value, []byte("\n")) {
						e.long = append(e.long, string(value))
					}
				}
				e.unmarked = e.unmarked || m.Result.Chart != nil
			default:
				encoded, _ := json.Marshal(object.Content(after).Object) // it has come from JSON
				e.public.Write(encoded)
			}
		}
	}
	return e
}

func (e *exposure) hides(value string) bool {
	isHeld := slices.ContainsFunc(e.secretData, func(data string) bool {
		return data == value || (len(value) >= minContained && strings.Contains(data, value))
	})
	return isHeld || (e.unmarked && !strings.Contains(e.public.String(), value))
}

// withholdSecrets returns the flags with only the keys of those that may hold a secret. The redactor learns those secrets.
func withholdSecrets(flags []Flag, p *plan.Plan, redactor *secret.Redactor) []Flag {
	flags, exposed := slices.Clone(flags), exposureOf(p)
	var secrets []string
	for i, flag := range flags {
		if !slices.Contains(ValueFlags, flag.Name) {
			continue
		}
		withheld := redactor.Holds(flag.Value)
		for _, leaf := range leavesOf(flag) {
			isSwitch := slices.Contains([]string{"", "true", "false", "null"}, leaf.value)
			isSecret := sensitiveName.MatchString(leaf.key) || redactor.Holds(leaf.value) || scrubUnknown(leaf.value) != leaf.value || exposed.hides(leaf.value)
			if isSecret && !isSwitch {
				withheld, secrets = true, append(secrets, leaf.value)
			}
		}
		if withheld {
			flags[i].Value, flags[i].Withheld = KeyOf(flag.Value), true
		}
	}
	redactor.Add(slices.Concat(secrets, exposed.long)...)
	return flags
}

type leaf struct{ key, value string }

// leavesOf returns every text that an argument may be read to hold, each with all that names it.
func leavesOf(flag Flag) (leaves []leaf) {
	key, value, _ := strings.Cut(flag.Value, "=")
	var decoded any
	decoder := json.NewDecoder(strings.NewReader(value))
	decoder.UseNumber()
	if flag.Name == "set-json" && decoder.Decode(&decoded) == nil && !decoder.More() {
		return appendLeaves(nil, key, decoded)
	}
	if flag.Name == "set-literal" || !strings.ContainsAny(value, ",{[") {
		return []leaf{{key, value}}
	}
	// It may be a list or a map. A key in it counts for all that follows.
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(",{}[]", r) }) {
		if at := strings.IndexAny(part, "=:"); at >= 0 && !strings.Contains(part, "://") {
			key, part = key+"."+part[:at], part[at+1:]
		}
		leaves = append(leaves, leaf{key, strings.Trim(part, ` "'`)})
	}
	if urlWithLogin.MatchString(value) || sensitiveName.MatchString(key) {
		leaves = append(leaves, leaf{key, value})
	}
	return leaves
}

func appendLeaves(leaves []leaf, key string, value any) []leaf {
	switch value := value.(type) {
	case map[string]any:
		// In a list of variables, it is a sibling that names the value.
		name, _ := value["name"].(string)
		for _, field := range slices.Sorted(maps.Keys(value)) {
			if field == "value" {
				leaves = appendLeaves(leaves, key+"."+name, value[field])
			} else {
				leaves = appendLeaves(leaves, key+"."+field, value[field])
			}
		}
	case []any:
		for _, item := range value {
			leaves = appendLeaves(leaves, key, item)
		}
	case string:
		leaves = append(leaves, leaf{key, value})
	case json.Number:
		leaves = append(leaves, leaf{key, value.String()})
	}
	return leaves
}
