package cmd

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/pkgformat"
)

// valueFlags collects settings. As with Helm, files come first; the other flags apply in the order given.
type valueFlags struct {
	files []string
	edits []func() (pkgformat.Edit, error)
}

func (f *valueFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	edit := func(name, usage string, parse func(string) (pkgformat.Edit, error)) {
		flags.Func(name, usage, func(arg string) error {
			f.edits = append(f.edits, func() (pkgformat.Edit, error) { return parse(arg) })
			return nil
		})
	}
	edit("set", "set a value: `key=value`", pkgformat.Set)
	edit("set-file", "set a value from a file or folder: `key=path`", pkgformat.SetFile)
	edit("unset", "return a `key` to its default", func(key string) (pkgformat.Edit, error) { return pkgformat.Unset(key), nil })
	flags.StringArrayVarP(&f.files, "values", "f", nil, "read values from a YAML or JSON `file`, or -")
}

func (f *valueFlags) given() bool { return len(f.files)+len(f.edits) > 0 }

func (f *valueFlags) read(stdin io.Reader) ([]pkgformat.Edit, error) {
	var edits []pkgformat.Edit
	for _, path := range f.files {
		name, data, err := readInput(path, stdin)
		if err != nil {
			return nil, err
		}
		edit, err := pkgformat.ValuesFile(name, data)
		if err != nil {
			return nil, err
		}
		edits = append(edits, edit)
	}
	for _, parse := range f.edits {
		edit, err := parse()
		if err != nil {
			return nil, err
		}
		edits = append(edits, edit)
	}
	return edits, nil
}

// readInput reads a user's file, or stdin for "-". It reads one byte past the limit, for the parser to refuse.
func readInput(path string, stdin io.Reader) (name string, data []byte, err error) {
	name, reader := "standard input", stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", nil, fmt.Errorf("can't read the file: %w", err)
		}
		defer func() { _ = file.Close() }()
		name, reader = path, file
	}
	data, err = io.ReadAll(io.LimitReader(reader, pkgformat.MaxDocumentBytes+1))
	return name, data, err
}
