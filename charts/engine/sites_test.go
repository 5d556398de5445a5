package engine

import (
	"strings"
	"testing"
	"text/template"

	"pgregory.net/rapid"
)

// templateText makes templates out of what a scanner of actions could take wrongly.
func templateText(depth int) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		action := func(code string) string {
			return rapid.SampledFrom([]string{"{{", "{{ ", "{{- ", "{{-\n"}).Draw(t, "open") + code + rapid.SampledFrom([]string{"}}", " }}", " -}}", "\t-}}"}).Draw(t, "close")
		}
		var text strings.Builder
		for range rapid.IntRange(0, 4).Draw(t, "parts") {
			kinds := []string{"text", "action", "range", "if"}
			switch rapid.SampledFrom(kinds[:min(len(kinds), 2+2*depth)]).Draw(t, "kind") {
			case "text":
				text.WriteString(rapid.SampledFrom([]string{" a ", "\n", "{ ", "}}", "'", `"`, "{{/* {{ end }} \" */}}", "{{- /* range */ -}}"}).Draw(t, "text"))
			case "action":
				text.WriteString(action(rapid.SampledFrom([]string{
					`tpl "}}"`, "tpl `{{ end }}\n\"`", `tpl "\"{{"`, `print '}' '"'`, `-3`, `"end"`, `template "t" .`, `$v := tpl "x"`, `.`,
				}).Draw(t, "code")))
			case "range":
				header := rapid.SampledFrom([]string{"range $", "range $e := $", "range $k , $e := $", "range($)", "range 0", "range 2", `range (tpl "ab" | len)`}).Draw(t, "header")
				text.WriteString(action(header) + templateText(depth-1).Draw(t, "body"))
				text.WriteString(rapid.SampledFrom([]string{"", action("else") + " b ", action("break") + " c ", action("continue") + " d ", action(`if tpl "y"`) + action("continue") + action("end")}).Draw(t, "rest") + action("end"))
			case "if":
				text.WriteString(action("with $") + action("if.a") + " f " + action("end") + action("end"))
				text.WriteString(action(`if tpl ""`) + " e " + action(`else if tpl "y"`) + templateText(depth-1).Draw(t, "body") + action("end"))
			}
		}
		return text.String() + rapid.SampledFrom([]string{"", " "}).Draw(t, "last")
	})
}

func TestMarkingSitesChangesNoOutput(t *testing.T) {
	for seed := range 500 {
		d := &drawer{}
		d.enter("")
		funcs := d.funcs()
		funcs["tpl"] = func(text string) string { return text }
		execute := func(text string) string {
			var out strings.Builder
			parsed, err := template.New("").Funcs(funcs).Parse(text)
			if err == nil {
				err = parsed.Execute(&out, map[string]*int{"a": nil, "b": nil})
			}
			if err != nil {
				t.Fatalf("%q: %v", text, err)
			}
			return out.String()
		}
		text := `{{ define "t" }}{{ range 2 }} t {{ end }}{{ end }}` + templateText(2).Example(seed)
		marked := markSites("file", text)
		if want, got := execute(text), execute(marked); got != want {
			t.Errorf("%q gives %q, not %q", marked, got, want)
		}
		if open := d.file().frames; len(open) > 0 || strings.Count(marked, "\n") != strings.Count(text, "\n") {
			t.Errorf("%q leaves %v open, or has other lines", marked, open)
		}
	}
}
