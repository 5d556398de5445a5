package cmd

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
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
	data := text.Bytes()
	if err == nil && f == "yaml" {
		data, err = yaml.JSONToYAML(data)
	}
	out.print(string(data))
	return err
}
