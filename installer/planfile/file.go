// Package planfile saves a plan for review, and holds a later plan of the same command to it. It is not for import.
//
// A file has no object to apply, and no secret. It has the command, the changes as a reviewer reads them,
// and seals over what can't be shown. To apply it is to plan again, and to go on only if nothing differs.
package planfile

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/wholefile"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/state"
)

const (
	format = 1
	header = "# A plan saved by kpkg. Review it, and run it with `kpkg apply FILE`. Don't edit it.\n"
	// maxBytes is what [yamldoc.ReadFile] reads.
	maxBytes = yamldoc.MaxBytes
)

// File is a saved plan.
type File struct {
	Format int `yaml:"planFormat"`
	// ID starts the IDs of the transactions that apply it, by which a later apply knows how far it has come.
	ID      string    `yaml:"id"`
	Kpkg    string    `yaml:"kpkg"`
	Saved   time.Time `yaml:"saved"`
	Cluster Cluster   `yaml:"cluster"`
	Command Command   `yaml:"command"`
	// Pins are those that a sync's lock lacked.
	Pins      []Pin      `yaml:"pins,omitempty"`
	TakeOvers []TakeOver `yaml:"takeOvers,omitempty"`
	LeftOut   []LeftOut  `yaml:"leftOut,omitempty"`
	Changes   []Change   `yaml:"changes"`
	// Salt goes into every seal.
	Salt string `yaml:"salt"`
}

// Cluster is the one that a plan is for.
type Cluster struct {
	Context string `yaml:"context"`
	Server  string `yaml:"server"`
	// ID is the UID of kube-system, if the user could read it. Endpoint stands for the address and the CA.
	ID       string `yaml:"id,omitempty"`
	Endpoint string `yaml:"endpoint"`
}

// Is reports whether two are one cluster. A context's name proves nothing, and an address counts only for want of an ID.
func (c Cluster) Is(other Cluster) bool {
	if c.ID != "" && other.ID != "" {
		return c.ID == other.ID
	}
	return c.Endpoint == other.Endpoint
}

// Command is what made a plan, without the flags that choose a cluster or log in to it.
type Command struct {
	Name      string   `yaml:"name"`
	Arguments []string `yaml:"arguments,omitempty"`
	Flags     []Flag   `yaml:"flags,omitempty"`
	Namespace string   `yaml:"namespace"`
	// NamespaceGiven says that it came from -n, and not from the context.
	NamespaceGiven bool `yaml:"namespaceGiven,omitempty"`
	// Needs names the flags that were given, and that only whoever applies the plan can give.
	Needs []string `yaml:"needs,omitempty,flow"`
}

// Flag is one use of a flag.
type Flag struct {
	Name string `yaml:"name"`
	// Value is only the key, if the rest is withheld as a secret.
	Value    string `yaml:"value"`
	Withheld bool   `yaml:"withheld,omitempty"`
}

// Pin is a version that a sync has chosen, as its lock would have it.
type Pin struct {
	Name    string `yaml:"name"`
	Version string `yaml:"version"`
	Release int    `yaml:"release,omitempty"`
	Request string `yaml:"request,omitempty"`
	Source  string `yaml:"source"`
	Digest  string `yaml:"digest,omitempty"`
}

// Instance names one.
type Instance struct {
	Name          string `yaml:"name"`
	Namespace     string `yaml:"namespace"`
	ClusterScoped bool   `yaml:"clusterScoped,omitempty"`
}

func instanceOf(key state.Key, namespace string) Instance {
	return Instance{Name: key.Name, Namespace: namespace, ClusterScoped: key.ClusterScoped()}
}

// Key returns that of its record.
func (i Instance) Key() state.Key {
	if i.ClusterScoped {
		return state.Key{Namespace: state.SystemNamespace, Name: i.Name}
	}
	return state.Key{Namespace: i.Namespace, Name: i.Name}
}

// TakeOver is an instance that a sync's file comes to keep.
type TakeOver struct {
	Instance `yaml:",inline"`
	// Loses has the keys of the stored values that go or change, and the patches that go.
	Loses []string `yaml:"loses,omitempty"`
}

// LeftOut is an instance that a sync had failed to plan, or had skipped. Applying the file leaves it out too.
type LeftOut struct {
	Instance `yaml:",inline"`
	Result   string `yaml:"result"`
}

// Change is one instance's part.
type Change struct {
	Instance  `yaml:",inline"`
	Operation state.Operation `yaml:"operation"`
	Action    string          `yaml:"action,omitempty"`
	Package   string          `yaml:"package"`
	From      string          `yaml:"from,omitempty"`
	To        string          `yaml:"to,omitempty"`
	// Source and Version say where the package is found. They are empty for a file or a folder, whose path differs between checkouts.
	Source  string `yaml:"source,omitempty"`
	Version string `yaml:"version,omitempty"`
	// Revision is the installed one.
	Revision int `yaml:"revision,omitempty"`
	// Unfinished is the transaction that the instance had pending.
	Unfinished string   `yaml:"unfinished,omitempty"`
	Work       []string `yaml:"work,omitempty"`
	Warnings   []string `yaml:"warnings,omitempty"`
	// Unforeseen, if set, is a result that only the real run has, and on which there may be more or other objects.
	Unforeseen string   `yaml:"unforeseen,omitempty"`
	Objects    []Object `yaml:"objects,omitempty"`
	// Inputs seals the package, the values and the patches. Content seals what is written and overwritten.
	Inputs  string `yaml:"inputsSeal"`
	Content string `yaml:"contentSeal"`
}

// Object is what happens to one that doesn't stay as it is.
type Object struct {
	Action    ssa.Action `yaml:"action"`
	Kind      string     `yaml:"kind"`
	Namespace string     `yaml:"namespace,omitempty"`
	Name      string     `yaml:"name"`
	// Fields are those of a live object that change.
	Fields []string `yaml:"fields,omitempty"`
	Diff   string   `yaml:"diff,omitempty"`

	// varies says that another plan of the same inputs may give it other content. No file has a say in that.
	varies bool
}

func (o Object) String() string { return o.Kind + "/" + o.Name }

func (o Object) is(other Object) bool {
	return o.Kind == other.Kind && o.Namespace == other.Namespace && o.Name == other.Name
}

const checksumLine = "checksum: sha256:%x\n"

// Write saves the file, whole or not at all.
func (f *File) Write(path string) error {
	text := bytes.NewBufferString(header)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(f), encoder.Close()); err != nil {
		return err
	}
	fmt.Fprintf(text, checksumLine, sha256.Sum256(text.Bytes()))
	if text.Len() > maxBytes {
		return fmt.Errorf("the plan takes more than the limit of %d MiB\nSave it in parts, each for some of the instances", maxBytes>>20)
	}
	// Whatever else is there may well be the very file that the plan was made from.
	old, err := yamldoc.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("can't tell whether %s may be replaced: %w", path, err)
	}
	if len(old) > 0 && !formatLine.Match(old) {
		return fmt.Errorf("%s exists, and is no saved plan\nName another file, or delete that one", path)
	}
	if err := wholefile.Write(path, text.Bytes(), 0o666); err != nil {
		return fmt.Errorf("can't save the plan: %w", err)
	}
	return nil
}

var (
	formatLine = regexp.MustCompile(`(?m)^planFormat: (\d{1,9})\r?$`)
	idPattern  = regexp.MustCompile(`^[0-9a-f]{8}$`)
)

// Read reads a file, and refuses one that has changed since it was saved. Only its line ends may have, as in a checkout on Windows.
func Read(path string) (*File, error) {
	data, err := yamldoc.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s is larger than a saved plan can be, %d MiB", path, maxBytes>>20)
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	match := formatLine.FindSubmatch(data)
	if match == nil {
		return nil, fmt.Errorf("%s is no saved plan\nMake one with --save-plan. To install manifests, use `kpkg install`, and for a packages.yaml, `kpkg sync`", path)
	}
	if string(match[1]) != strconv.Itoa(format) {
		return nil, fmt.Errorf("%s is a plan of format %s, and this kpkg reads format %d: %w", path, match[1], format, pkgformat.ErrNewerFormat)
	}
	const damaged = "%s has been edited or damaged since it was saved: %w\nRestore it, or save the plan again"
	data = bytes.TrimRight(data, "\n")
	end := bytes.LastIndexByte(data, '\n') + 1
	if string(data[end:])+"\n" != fmt.Sprintf(checksumLine, sha256.Sum256(data[:end])) {
		return nil, fmt.Errorf(damaged, path, errors.New("its checksum doesn't match"))
	}
	f, decoder := &File{}, yaml.NewDecoder(bytes.NewReader(data[:end]))
	decoder.KnownFields(true)
	if err := decoder.Decode(f); err != nil {
		return nil, fmt.Errorf(damaged, path, err)
	}
	if err := f.validate(); err != nil {
		return nil, fmt.Errorf(damaged, path, err)
	}
	return f, nil
}

// validate checks the names that go into requests and records.
func (f *File) validate() error {
	if !idPattern.MatchString(f.ID) {
		return errors.New("its id is not 8 hexadecimal digits")
	}
	errs := []error{object.ValidateNamespace(f.Command.Namespace)}
	for _, c := range f.Changes {
		errs = append(errs, pkgformat.ValidateInstanceName(c.Name), object.ValidateNamespace(c.Namespace))
	}
	return cmp.Or(errs...)
}
