// Package state stores what is installed: the records in the cluster.
// It reaches them through a [Client], and links no Kubernetes client itself. It is not for import.
package state

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/registry"
)

// The formats of records and summaries. A record has the oldest that holds it, so that an older kpkg refuses only what it would get wrong.
const (
	firstFormat = 1
	// chartFormat adds charts, manifests and added objects.
	chartFormat = 2
	// bindingFormat adds the requests of bindings, and bindings across namespaces.
	bindingFormat = 3
	// Format is the newest that this package reads.
	Format = bindingFormat
)

// SystemNamespace holds the records of cluster-scoped instances, and no others.
const SystemNamespace = "kpkg-system"

// Key names an instance by the place of its record.
type Key struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// ClusterScoped reports whether the key is that of a cluster-scoped instance.
func (k Key) ClusterScoped() bool { return k.Namespace == SystemNamespace }

// Within reports whether a list of the namespace, or of all if it is empty, includes the instance.
func (k Key) Within(namespace string) bool {
	return namespace == "" || k.Namespace == namespace || k.ClusterScoped()
}

// From names the instance as one in a namespace does: with its own namespace, if that is needed.
func (k Key) From(namespace string) string {
	if k.Within(namespace) {
		return k.Name
	}
	return k.String()
}

func (k Key) String() string { return k.Namespace + "/" + k.Name }

// NamespaceFlag is what a command line needs to find the instance from any context.
func (k Key) NamespaceFlag() string {
	if k.ClusterScoped() {
		return ""
	}
	return " -n " + k.Namespace
}

// Compare orders keys by their text.
func (k Key) Compare(other Key) int { return strings.Compare(k.String(), other.String()) }

// ObjectID is an object's identity. It has no API version, as those come and go.
type ObjectID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (id ObjectID) String() string { return id.Kind + "/" + id.Name }

// Reason says why an instance is installed.
type Reason string

// The reasons.
const (
	ReasonUser       Reason = "user"
	ReasonDependency Reason = "dependency"
)

// Record is all that is known of one instance. It outlasts the instance's
// removal, to hold its history and the list of what was kept.
type Record struct {
	Format int `json:"format"`
	Key    Key `json:"-"`
	// Namespace is where the instance's objects go. Only for a cluster-scoped
	// instance does it differ from the key's.
	Namespace string `json:"namespace"`
	Reason    Reason `json:"reason,omitempty"`
	Held      bool   `json:"held,omitempty"`
	// Paused keeps the instance from being repaired, unless it is named.
	Paused bool   `json:"paused,omitempty"`
	Sync   Syncer `json:"sync,omitzero"`
	// Installed says that the last of Revisions is in the cluster.
	Installed bool       `json:"installed,omitempty"`
	Revisions []Revision `json:"revisions,omitempty"`
	// LastRevision is the highest number ever given to a revision.
	LastRevision int      `json:"lastRevision,omitempty"`
	Pending      *Pending `json:"pending,omitempty"`
	// Undone is a first install that worked and made data, and was unwound for another instance's failure. It has no output.
	Undone *Revision `json:"undone,omitempty"`
	// Package is the last that was installed, or tried, under the instance's name. The steps and the kept data are its.
	Package string `json:"package,omitempty"`
	// Steps is in the order in which they began.
	Steps []Step `json:"steps,omitempty"`
	// OtherSteps holds, by package, the steps of those that had the name before.
	OtherSteps map[string][]Step `json:"otherSteps,omitempty"`
	// DataID changes whenever the instance's data is made anew or replaced. It is the ID of the transaction that did so.
	DataID string `json:"dataID,omitempty"`
	// Bindings holds what the instance has made for its dependents.
	Bindings []Binding `json:"bindings,omitempty"`
	// RemoteProviders lists the instances in other namespaces that it has used since its last purge, and that may keep data of it.
	RemoteProviders []Key `json:"remoteProviders,omitempty"`
	// Kept lists data that the instance no longer uses and that only a purge deletes.
	Kept    []KeptObject `json:"kept,omitempty"`
	History []Event      `json:"history,omitempty"`
	// LastBackup is the newest that holds all of the instance's own data.
	LastBackup BackupMark `json:"lastBackup,omitzero"`

	// HeadUID is that of the Secret that the record was last saved to, once that is known. A copy of the Secret has another.
	HeadUID types.UID `json:"headUID,omitempty"`

	// Restored is when the head was last made from a backup, by the server's clock.
	Restored time.Time `json:"restored,omitzero"`

	// IsCopy says that this was after the record's last save.
	IsCopy bool `json:"-"`
	// Written is when the head was last written, by the server's clock, as of its reading.
	Written time.Time `json:"-"`

	uid             types.UID
	resourceVersion string
	root            BlobRef
	// blobs holds compressed contents by digest: those inline in the head, and those read or added since.
	blobs map[string][]byte
	// unsaved lists the added blobs whose parts are yet to be written.
	unsaved    []BlobRef
	wroteParts bool
}

// Release identifies a package's build and where it came from.
type Release struct {
	Package string          `json:"package"`
	Version string          `json:"version"`
	Release int             `json:"release,omitempty"`
	Digest  string          `json:"digest"`
	Origin  registry.Origin `json:"origin"`
}

// Revision is one state of an instance, which a rollback can return to.
type Revision struct {
	Number    int       `json:"number"`
	Release   Release   `json:"release"`
	Relations Relations `json:"relations,omitzero"`
	// Input refers to an [Input], and Output to an [Output].
	Input  BlobRef `json:"input"`
	Output BlobRef `json:"output,omitzero"`
	// Restores is the revision that this one returned to, if a rollback made it.
	Restores int `json:"restores,omitempty"`
	// NoReturn is what the program said as it passed its point of no return.
	NoReturn string `json:"noReturn,omitempty"`
	// Moved says that its objects were made for another namespace, and may still refer to that.
	Moved bool `json:"moved,omitempty"`
}

// Input is what a revision's program was given.
type Input struct {
	Metadata pkgformat.Metadata `json:"metadata"`
	// Values holds the user's overrides, without the defaults.
	Values json.RawMessage `json:"values"`
	// Integers holds the keys of the numbers among a chart's values that are integers.
	Integers []string `json:"integers,omitempty"`
	// Patches are the user's changes to the program's objects, in order.
	Patches []Patch `json:"patches,omitempty"`
	Serves  Consent `json:"serves,omitempty"`
	Use     Choices `json:"use,omitempty"`
	// Secret holds the keys of the values that were given as secrets, though the schema doesn't mark them.
	Secret pkgvalues.Marks `json:"secret,omitempty"`
}

// Patch changes the objects that its target selects.
type Patch struct {
	// File is the base name of the file that gave it.
	File   string      `json:"file"`
	Target PatchTarget `json:"target"`
	// Body is an object for a strategic merge, and an array for a JSON patch.
	Body json.RawMessage `json:"body"`
	// Adds says that Body is an object of the user's own, which joins the package's. It patches nothing.
	Adds bool `json:"adds,omitempty"`
	// Secret holds JSON pointers to the fields of Body that were given as secrets.
	Secret []string `json:"secret,omitempty"`
}

// PatchTarget selects objects as in Kustomize. What is empty selects all. But for the selectors, each field is a regular expression.
type PatchTarget struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Name               string `json:"name,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// Output is what a revision's program made.
type Output struct {
	// Objects hold references to generated secrets, not their values.
	Objects []json.RawMessage          `json:"objects,omitempty"`
	Exports map[string]json.RawMessage `json:"exports,omitempty"`
	Notes   []string                   `json:"notes,omitempty"`
	// Steps names the steps that the program ran or skipped.
	Steps []string `json:"steps,omitempty"`
	// Bound names the instances that it has a binding with.
	Bound []string `json:"bound,omitempty"`
	// Requests holds what it sent with its binds, by the entries of Bound.
	Requests map[string]json.RawMessage `json:"requests,omitempty"`
	// Secrets are the generated secrets that it asked for.
	Secrets []SecretSpec `json:"secrets,omitempty"`
	// Patches are those that it made to its own objects after applying them, in order.
	Patches []ObjectPatch `json:"patches,omitempty"`
	Chart   *ChartOutput  `json:"chart,omitempty"`
}

// ObjectPatch is a program's patch, in a form that is safe to repeat.
type ObjectPatch struct {
	Target ObjectID `json:"target"`
	// Type is as in the protocol.
	Type string          `json:"type"`
	Body json.RawMessage `json:"body"`
}

// SecretSpec describes a generated secret.
type SecretSpec struct {
	Name   string `json:"name"`
	Length int    `json:"length"`
}

// Stored reports whether the record exists in the cluster.
func (r *Record) Stored() bool { return r.resourceVersion != "" }

// Current returns the installed revision, or nil.
func (r *Record) Current() *Revision {
	if !r.Installed {
		return nil
	}
	return r.Latest()
}

// Latest returns the revision that is or was last installed, or nil.
func (r *Record) Latest() *Revision {
	if len(r.Revisions) == 0 {
		return nil
	}
	return &r.Revisions[len(r.Revisions)-1]
}

// Revision returns the revision with that number, or nil if it isn't kept.
func (r *Record) Revision(number int) *Revision {
	if i := slices.IndexFunc(r.Revisions, func(rev Revision) bool { return rev.Number == number }); i >= 0 {
		return &r.Revisions[i]
	}
	return nil
}
