package cmd

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/internal/yamlsafe"
)

// format is the value of -o. It is empty for text.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("use json or yaml")
	}
	*f = format(value)
	return nil
}

func (f *format) addTo(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "print json or yaml")
}

// emit prints a value as data.
func emit[T any](out *screen, f format, value T) error {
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
	if out.terminal {
		out.print(string(data))
	} else {
		out.data(data)
	}
	return err
}

// escapeHarmful escapes, in JSON, what the encoder leaves and a screen would drop.
func escapeHarmful(text string) []byte {
	data := make([]byte, 0, len(text))
	for _, r := range text {
		if harmful(r) {
			data = fmt.Appendf(data, `\u%04x`, r)
		} else {
			data = utf8.AppendRune(data, r)
		}
	}
	return data
}
