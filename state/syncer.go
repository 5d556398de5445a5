package state

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Syncer identifies the file that keeps an instance. It is zero for one that was installed by hand.
type Syncer struct {
	ID string `json:"id"`
	// File is the file's base name, unless the file gives itself a name.
	File string `json:"file,omitempty"`
	// Location tells the file from its copies, which have the same ID. Older records lack it.
	Location Location `json:"location,omitzero"`

	// Namespace is the file's or the command's, if the instance is there because its entry names none.
	Namespace string `json:"namespace,omitempty"`
	// Overlay is the file that added the entry, if the base file doesn't list it.
	Overlay string `json:"overlay,omitempty"`
	// Elsewhere leads to the file's other instances, for a user who may not list namespaces.
	Elsewhere Namespaces `json:"elsewhere,omitempty"`
}

// Namespaces holds names with spaces between them. Unlike a slice, it can be compared.
type Namespaces string

// JoinNamespaces returns the names as one value.
func JoinNamespaces(names []string) Namespaces { return Namespaces(strings.Join(names, " ")) }

// Names leaves out what can't be a namespace, as any editor can write a record.
func (n Namespaces) Names() []string {
	return slices.DeleteFunc(strings.Fields(string(n)), func(name string) bool { return len(validation.IsDNS1123Label(name)) > 0 })
}

// Location is where a file lay when it came to keep its instances.
type Location struct {
	// Path has forward slashes. It starts from the root of the Git work tree, or is absolute outside one.
	Path string `json:"path"`
	// Checkout is a digest of the machine's name and the absolute path or, after "source-", of the address that the file was fetched from.
	Checkout string `json:"checkout"`
	// Repository is a digest that all clones of a Git repository share. It is empty outside Git.
	Repository string `json:"repository,omitempty"`
	// HasRemote says that the repository has one. If it hasn't, it is no clone.
	HasRemote bool `json:"hasRemote,omitempty"`
}

// InGit reports whether the file lay in a Git work tree.
func (l Location) InGit() bool { return l.Repository != "" }

// Identity leaves out what differs between the instances of one file.
func (s Syncer) Identity() Syncer { return Syncer{ID: s.ID, File: s.File, Location: s.Location} }

// Place is what `kpkg sync --moved-from` knows the file by.
func (s Syncer) Place() string { return cmp.Or(s.Location.Path, s.File, s.ID) }

// String names the file in a message.
func (s Syncer) String() string {
	name := cmp.Or(s.File, s.ID)
	if s.Place() == name {
		return name
	}
	return name + " (at " + s.Place() + ")"
}

// MarkAsUsers makes an instance one that neither autoremove nor a file's sync removes.
func (r *Record) MarkAsUsers() { r.Reason, r.Sync = ReasonUser, Syncer{} }
