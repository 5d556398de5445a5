// Package format implements the -o flag, which prints a result as JSON or YAML.
package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/internal/yamlsafe"
)

// Output is the value of -o. It is empty for text.
type Output string

func (f *Output) String() string { return string(*f) }
func (f *Output) Type() string   { return "format" }

func (f *Output) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("use json or yaml")
	}
	*f = Output(value)
	return nil
}

// AddTo defines -o.
func (f *Output) AddTo(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "print json or yaml")
}

// Emit prints a value as data.
func Emit[T any](out *terminal.Screen, f Output, value T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	data := yamlsafe.Escape(escapeHarmful(text.String()))
	if err == nil && f == "yaml" {
		data, err = yaml.JSONToYAML(data)
	}
	// YAML leaves bidirectional control characters unescaped. A program needs them, but a terminal would obey them.
	if out.Terminal {
		out.Print(string(data))
	} else {
		out.Data(data)
	}
	return err
}

// escapeHarmful escapes, in JSON, what the encoder leaves and a screen would drop.
func escapeHarmful(text string) []byte {
	data := make([]byte, 0, len(text))
	for _, r := range text {
		if terminal.Harmful(r) {
			data = fmt.Appendf(data, `\u%04x`, r)
		} else {
			data = utf8.AppendRune(data, r)
		}
	}
	return data
}
