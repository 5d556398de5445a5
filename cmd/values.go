package cmd

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/pkgformat"
)

// addressee matches the NAME: before a value that is for another instance than the one named.
var addressee = regexp.MustCompile(`^([a-z][-a-z0-9]*):(.+)$`)

// valueFlags collects settings. As with Helm, files come first; the other flags apply in the order given.
type valueFlags struct {
	files []string
	edits []valueFlag
}

type valueFlag struct {
	arg   string
	parse func(string) (pkgformat.Edit, error)
}

func (f *valueFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	edit := func(name, usage string, parse func(string) (pkgformat.Edit, error)) {
		flags.Func(name, usage, func(arg string) error {
			f.edits = append(f.edits, valueFlag{arg, parse})
			return nil
		})
	}
	edit("set", "set a value: `[NAME:]key=value`", pkgformat.Set)
	edit("set-file", "set a value from a file or folder: `key=path`", pkgformat.SetFile)
	edit("unset", "return a `key` to its default", func(key string) (pkgformat.Edit, error) { return pkgformat.Unset(key), nil })
	flags.StringArrayVarP(&f.files, "values", "f", nil, "read values from a YAML or JSON `file`, or -")
}

// read parses the flags, for a command that names that many packages or instances.
func (f *valueFlags) read(stdin io.Reader, named int) (installer.Settings, error) {
	parseFile := func(path string) (pkgformat.Edit, error) {
		name, data, err := readInput(path, stdin)
		if err != nil {
			return pkgformat.Edit{}, err
		}
		return pkgformat.ValuesFile(name, data)
	}
	settings := installer.Settings{}
	add := func(flag valueFlag, addressed bool) error {
		name := ""
		if head, _, _ := strings.Cut(flag.arg, "="); addressed && addressee.MatchString(head) {
			name, flag.arg, _ = strings.Cut(flag.arg, ":")
		}
		if name == "" && named != 1 {
			return usagef("say whom each value is for, as in --set NAME:key=value, or name just one")
		}
		edit, err := flag.parse(flag.arg)
		settings[name] = append(settings[name], edit)
		return err
	}
	for _, path := range f.files {
		_, missing := os.Stat(path)
		if err := add(valueFlag{path, parseFile}, missing != nil); err != nil {
			return nil, err
		}
	}
	for _, flag := range f.edits {
		if err := add(flag, true); err != nil {
			return nil, err
		}
	}
	return settings, nil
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
