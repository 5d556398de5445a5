package author

import (
	"fmt"
	"go/format"
	"io/fs"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/internal/author/wrap"
)

// In a template, @BLANK@ is filled in, and a line that starts with "?BLANK " is left out if that is empty.
var (
	blank     = regexp.MustCompile(`@[A-Z_]+@`)
	condition = regexp.MustCompile(`(?m)^\?([A-Z_]+) (.*\n)`)
)

// fillIn adds a file for each template in a folder.
func (s Scaffold) fillIn(folder string, content files) error {
	entries, err := fs.ReadDir(templates, folder)
	if err != nil {
		return err
	}
	blanks := s.blanks()
	for _, entry := range entries {
		text, err := templates.ReadFile(folder + "/" + entry.Name())
		if err != nil {
			return err
		}
		text = condition.ReplaceAllFunc(text, func(line []byte) []byte {
			if parts := condition.FindSubmatch(line); blanks[string(parts[1])] != "" {
				return parts[2]
			}
			return nil
		})
		text = blank.ReplaceAllFunc(text, func(name []byte) []byte { return []byte(blanks[strings.Trim(string(name), "@")]) })
		name := strings.TrimSuffix(entry.Name(), ".tmpl")
		content[name] = text
		if strings.HasSuffix(name, ".go") {
			content[name], err = format.Source(text)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func (s Scaffold) blanks() map[string]string {
	blanks := map[string]string{"NAME": s.Name, "QUOTED_NAME": wrap.Scalar(s.Name)}
	p := s.Wrapped
	if p == nil {
		return blanks
	}
	list := func(key string, items []string) string {
		return unlessEmpty(items, "\n  "+key+":") + each(items, func(item string) string { return "\n    - " + wrap.Scalar(item) })
	}
	maps.Copy(blanks, map[string]string{
		"SCOPE": string(p.Scope), "HOME": unlessEmpty([]byte(p.Home), strconv.Quote(p.Home)), "PLACEHOLDER": unlessEmpty([]byte(p.Placeholder), strconv.Quote(p.Placeholder)),
		"REQUIRES":    each(p.Requires, func(group string) string { return "\n  " + wrap.Scalar(group) + `: "*"` }),
		"PERMISSIONS": list("read", p.Permissions.Read) + list("write", p.Permissions.Write) + list("secrets", p.Permissions.Secrets),
		"IMAGES":      each(p.Images, func(image string) string { return strconv.Quote(image) + ",\n" }),
		"SECRETS":     each(p.Secrets, secretSource), "FILLED": unlessEmpty(p.Secrets, "filled, "),
	})
	return blanks
}

func each[T any](items []T, text func(T) string) string {
	var all strings.Builder
	for _, item := range items {
		all.WriteString(text(item))
	}
	return all.String()
}

func unlessEmpty[T any](items []T, text string) string {
	if len(items) == 0 {
		return ""
	}
	return text
}

// secretSource returns a Secret's entry in the Go map `secrets`.
func secretSource(s wrap.Secret) string {
	field := func(name string, set bool, value any) string {
		if !set {
			return ""
		}
		return fmt.Sprintf("%s: %#v,\n", name, value)
	}
	metadata := field("Name", true, s.Name) + field("Namespace", s.Namespace != "", s.Namespace) +
		field("Labels", len(s.Labels) > 0, s.Labels) + field("Annotations", len(s.Annotations) > 0, s.Annotations)
	object := "Metadata: k8s.ObjectMeta{\n" + metadata + "},\n" + field("Type", s.Type != "", s.Type)
	if s.Immutable {
		object += "Immutable: new(true),\n"
	}
	return fmt.Sprintf("%q: {\nobject: k8s.Secret{\n%s},\n%s%s},\n", s.Setting, object, field("keys", true, s.Keys), field("blank", len(s.Blank) > 0, s.Blank))
}
