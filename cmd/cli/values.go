package cli

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/state"
)

// addressee matches the NAME: before a value that is for another instance than the one named.
var addressee = regexp.MustCompile(`^([a-z][-a-z0-9]*):(.+)$`)

// ValueFlags collects values and patches. As with Helm, files of values come first; the other flags apply in the order given.
type ValueFlags struct {
	Files, Others []valueFlag
	stdin         io.Reader
	warnings      *terminal.Screen
	// fromFile holds the --set-file argument for each instance and key.
	fromFile map[[2]string]string
	// whom is the instance that the flag being parsed is for.
	whom string
}

type valueFlag struct {
	arg string
	// isPath says that arg is a file's name, which may hold a colon of its own.
	isPath bool
	add    func(arg string, to *instance.Overrides) error
}

func editWith(parse func(string) (pkgvalues.Edit, error)) func(string, *instance.Overrides) error {
	return func(arg string, to *instance.Overrides) error {
		edit, err := parse(arg)
		to.Values = append(to.Values, edit)
		return err
	}
}

// AddTo defines the flags for values and patches.
func (f *ValueFlags) AddTo(command *cobra.Command) {
	define := func(list *[]valueFlag, name, short, usage string, flag valueFlag) {
		command.Flags().FuncP(name, short, usage, func(arg string) error {
			flag.arg = arg
			*list = append(*list, flag)
			return nil
		})
	}
	unset := func(key string) (pkgvalues.Edit, error) { return pkgvalues.Unset(key), nil }
	define(&f.Files, "values", "f", "read values from a YAML or JSON `file`, or -", valueFlag{isPath: true, add: f.addValueFiles})
	define(&f.Others, "set", "", "set a value: `[NAME:]key=value`", valueFlag{add: editWith(pkgvalues.Set)})
	define(&f.Others, "set-string", "", "set a value that is text: `key=value`", valueFlag{add: editWith(pkgvalues.SetString)})
	define(&f.Others, "set-literal", "", "the same, and a comma is no separator: `key=value`", valueFlag{add: editWith(pkgvalues.SetLiteral)})
	define(&f.Others, "set-json", "", "set a value from JSON: `key=json`", valueFlag{add: editWith(pkgvalues.SetJSON)})
	define(&f.Others, "set-file", "", "set a value from a file or folder: `key=path`", valueFlag{add: f.addFile})
	define(&f.Others, "unset", "", "return a `key` to its default", valueFlag{add: editWith(unset)})
	define(&f.Others, "patch", "", "change objects by the patches in a `file`", valueFlag{isPath: true, add: f.addWith(patch.Read)})
	define(&f.Others, "unpatch", "", "drop the stored patches of a `file`", valueFlag{isPath: true, add: dropFile})
	define(&f.Others, "add-objects", "", "add the objects in a `file` to the instance", valueFlag{isPath: true, add: f.addWith(patch.ReadObjects)})
	define(&f.Others, "drop-objects", "", "drop the added objects of a `file`", valueFlag{isPath: true, add: dropFile})
}

func dropFile(path string, to *instance.Overrides) error {
	to.Unpatch = append(to.Unpatch, filepath.Base(path))
	return nil
}

// addValueFiles takes one file or, as Helm does, several with commas between them.
func (f *ValueFlags) addValueFiles(arg string, to *instance.Overrides) error {
	paths := []string{arg}
	if _, err := os.Stat(arg); err != nil {
		paths = strings.Split(arg, ",")
	}
	for _, path := range paths {
		if err := editWith(f.ReadValues)(path, to); err != nil {
			return err
		}
	}
	return nil
}

// ReadValues reads a file of values, or stdin for "-". Call it only after Read.
func (f *ValueFlags) ReadValues(path string) (pkgvalues.Edit, error) {
	name, data, err := ReadInput(path, f.stdin)
	if err != nil {
		return pkgvalues.Edit{}, err
	}
	return pkgvalues.FromFile(name, data)
}

// addFile refuses a second file for one setting, which looks as if it would add to the first.
func (f *ValueFlags) addFile(arg string, to *instance.Overrides) error {
	edit, err := pkgvalues.SetFile(arg)
	if err != nil {
		return err
	}
	setting := [2]string{f.whom, edit.Key()}
	if earlier, given := f.fromFile[setting]; given && edit.Key() != "" {
		return Usagef("--set-file %s would replace --set-file %s: keep one, or put the files in one folder", arg, earlier)
	}
	if edit.Notice() != "" {
		f.warnings.Warn(edit.Notice())
	}
	f.fromFile[setting], to.Values = arg, append(to.Values, edit)
	return nil
}

func (f *ValueFlags) addWith(read func(name string, data []byte) ([]state.Patch, error)) func(string, *instance.Overrides) error {
	return func(path string, to *instance.Overrides) error {
		name, data, err := ReadInput(path, f.stdin)
		if err != nil {
			return err
		}
		patches, err := read(name, data)
		to.Patches = append(to.Patches, patches...)
		return err
	}
}

// Read parses the flags. named is the number of packages or instances on the command line.
// It warns of files that --set-file skips.
func (f *ValueFlags) Read(a *App, named int) (instance.Settings, error) {
	f.stdin, f.warnings, f.fromFile = a.Stdin, a.Err, map[[2]string]string{}
	settings := instance.Settings{}
	for _, flag := range slices.Concat(f.Files, f.Others) {
		name := ""
		if head, _, _ := strings.Cut(flag.arg, "="); addressee.MatchString(head) {
			if _, missing := os.Stat(flag.arg); !flag.isPath || missing != nil {
				name, flag.arg, _ = strings.Cut(flag.arg, ":")
			}
		}
		if name == "" && named != 1 {
			return nil, Usagef("say whom each value is for, as in --set NAME:key=value, or name just one")
		}
		overrides := settings[name]
		f.whom = name
		if err := flag.add(flag.arg, &overrides); err != nil {
			return nil, err
		}
		settings[name] = overrides
	}
	return settings, nil
}

// ReadInput reads a user's file, or stdin for "-". It reads one byte past the limit, for the parser to refuse.
func ReadInput(path string, stdin io.Reader) (name string, data []byte, err error) {
	if path == "-" {
		data, err = io.ReadAll(io.LimitReader(stdin, yamldoc.MaxBytes+1))
		return "stdin", data, err
	}
	data, err = yamldoc.ReadFile(path)
	return path, data, err
}

// TakeOverrides removes from the settings those that are for a package, and returns them.
func TakeOverrides(settings instance.Settings, name string) instance.Overrides {
	bare, named := settings[""], settings[name]
	delete(settings, "")
	delete(settings, name)
	return instance.Overrides{Values: slices.Concat(bare.Values, named.Values), Patches: slices.Concat(bare.Patches, named.Patches)}
}
