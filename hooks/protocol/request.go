package protocol

import "encoding/json"

// Request is one effect that a program asks of the host. Exactly one field is set.
type Request struct {
	Apply       *Apply       `json:"apply,omitempty"`
	Get         *Ref         `json:"get,omitempty"`
	List        *List        `json:"list,omitempty"`
	Patch       *Patch       `json:"patch,omitempty"`
	Delete      *Ref         `json:"delete,omitempty"`
	Wait        *Wait        `json:"wait,omitempty"`
	Job         *Job         `json:"job,omitempty"`
	Exec        *Exec        `json:"exec,omitempty"`
	HTTP        *HTTP        `json:"http,omitempty"`
	Save        *Stream      `json:"save,omitempty"`
	Load        *Stream      `json:"load,omitempty"`
	Facts       *Empty       `json:"facts,omitempty"`
	Secret      *Secret      `json:"secret,omitempty"`
	StepBegin   *StepBegin   `json:"stepBegin,omitempty"`
	StepEnd     *StepEnd     `json:"stepEnd,omitempty"`
	Bind        *Bind        `json:"bind,omitempty"`
	Export      *Export      `json:"export,omitempty"`
	RenderChart *RenderChart `json:"renderChart,omitempty"`
	ApplyChart  *Chart       `json:"applyChart,omitempty"`
	Certificate *Certificate `json:"certificate,omitempty"`
	// DataReplaced says that the data of a provider's bindings is no longer what its dependents' steps worked on.
	DataReplaced *Empty `json:"dataReplaced,omitempty"`
	Progress     *Text  `json:"progress,omitempty"`
	Warning      *Text  `json:"warning,omitempty"`    // shown in the plan, before the question
	Note         *Text  `json:"note,omitempty"`       // shown at the end, and by `kpkg status`
	NoReturn     *Text  `json:"noReturn,omitempty"`   // from here a failure is not unwound; the text says why
	Unforeseen   *Text  `json:"unforeseen,omitempty"` // needs a result that was Unknown; the host ends the run
	Done         *Done  `json:"done,omitempty"`
}

// Empty is the body of an effect that has no arguments.
type Empty struct{}

// Text is a message for the user.
type Text struct {
	Text string `json:"text"`
}

// Ref names an object. An empty Namespace means the instance's.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// Apply makes objects part of the instance. It doesn't wait until they are ready.
type Apply struct {
	// Objects holds Kubernetes objects, or strings of YAML with any number of them.
	Objects []json.RawMessage `json:"objects"`
}

// AllNamespaces, as the Namespace of a [List], is for cluster-scoped packages.
const AllNamespaces = "*"

// List reads the objects of a kind. The reply has Objects.
type List struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	// Selector is a label selector, as kubectl's -l takes it.
	Selector string `json:"selector,omitempty"`
}

// PatchType says how a patch is read.
type PatchType string

// The patch types, named as in `kubectl patch --type`.
const (
	PatchMerge     PatchType = "merge"
	PatchStrategic PatchType = "strategic"
	PatchJSON      PatchType = "json"
)

// Patch changes part of an object.
type Patch struct {
	Target Ref             `json:"target"`
	Type   PatchType       `json:"type"`
	Patch  json.RawMessage `json:"patch"`
}

// Wait blocks until objects are ready.
type Wait struct {
	// Targets, if empty, stands for all that this run has applied so far.
	Targets []Ref `json:"targets,omitempty"`
	// Condition, if set, waits for that status condition to be True instead.
	Condition string `json:"condition,omitempty"`
	// Gone waits for the objects to be deleted instead.
	Gone bool `json:"gone,omitempty"`
}

// Job runs a batch/v1 Job to its end. The reply's Output has the end of its log.
type Job struct {
	Object json.RawMessage `json:"object"`
}

// Exec runs a command in one of the instance's pods. The reply has Output,
// together with an Error of CodeFailed if the exit code is not zero.
type Exec struct {
	// Target is a Pod, or a workload, of which a ready pod is taken.
	Target    Ref      `json:"target"`
	Container string   `json:"container,omitempty"`
	Command   []string `json:"command"`
	// Stdin may hold references to generated secrets.
	Stdin string `json:"stdin,omitempty"`
}

// HTTP sends a request to one of the instance's Services. The reply has Output,
// whatever the status code.
type HTTP struct {
	Service string `json:"service"`
	// Port is a port's name or number; empty means the Service's first.
	Port   string `json:"port,omitempty"`
	Method string `json:"method,omitempty"`
	// Path may include a query.
	Path        string `json:"path,omitempty"`
	ContentType string `json:"contentType,omitempty"`
	Body        string `json:"body,omitempty"`
}

// Secret asks for a random value that the host makes once and keeps. The
// reply's Secret is a reference: text that the host replaces with the value
// (letters and digits) in a Secret's data and in an Exec's Stdin.
type Secret struct {
	Name string `json:"name"`
	// Length is 32 if zero.
	Length int `json:"length,omitempty"`
	// Renew, in an action only, makes a new value. The rest of the action sees
	// it; the instance's Secrets get it when the action succeeds.
	Renew bool `json:"renew,omitempty"`
}

// StepBegin opens a step. If the reply's Step is finished, the program skips
// the step's work and sends no StepEnd. Steps don't nest.
type StepBegin struct {
	Name string `json:"name"`
}

// StepEnd marks the open step as finished. A step that fails is left open, and
// its run must fail.
type StepEnd struct {
	Result json.RawMessage `json:"result,omitempty"`
}

// Bind asks for what a dependency provides. The reply has Exports.
type Bind struct {
	// Requirement is a name from requires, recommends, optional or suggests in kpkg.yaml.
	Requirement string `json:"requirement"`
	// Request is for the provider's code. Only an install or an upgrade sends it on.
	Request json.RawMessage `json:"request,omitempty"`
}

// Export publishes a value to dependents, and to the instance's later runs.
// Exports are not secret.
type Export struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}
