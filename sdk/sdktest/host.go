package sdktest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

// scope says whose an object or a step is. Seeded objects have none.
type scope string

const (
	ownScope    scope = "instance"
	actionScope scope = "action"
)

func bindingScope(dependent string) scope { return scope("binding/" + dependent) }

type stepID struct {
	scope scope
	name  string
}

type step struct {
	protocol.StepState
	made product
}

func (in *Instance) forgetSteps(scope scope) {
	maps.DeleteFunc(in.steps, func(id stepID, _ *step) bool { return id.scope == scope })
}

// product is what a run or a step has made.
type product struct {
	objects map[objectID]object
	exports map[string]json.RawMessage
}

func (p *product) add(more product) {
	if p.objects == nil {
		p.objects, p.exports = map[objectID]object{}, map[string]json.RawMessage{}
	}
	maps.Copy(p.objects, more.objects)
	maps.Copy(p.exports, more.exports)
}

// host answers the effects of one run.
type host struct {
	in    *Instance
	entry protocol.Entry
	scope scope
	made  product
	named []string
	open  *step
	done  protocol.Done
	// fault is the first effect at which kpkg would have ended the run.
	fault error
}

// Call implements wire.Host.
func (h *host) Call(request protocol.Request) (reply protocol.Reply, _ error) {
	switch {
	case request.Done != nil:
		h.done = *request.Done
	case h.fault == nil:
		h.in.Last.Effects = append(h.in.Last.Effects, request)
		if h.fault = h.vet(request); h.fault == nil {
			reply, h.fault = h.answer(request)
		}
	}
	return reply, h.fault
}

func refusal(code protocol.Code, format string, args ...any) *protocol.Error {
	return &protocol.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (h *host) answer(request protocol.Request) (reply protocol.Reply, err error) {
	in := h.in
	switch {
	case request.Apply != nil:
		err = h.apply(request.Apply.Objects...)
	case request.Get != nil:
		if reply.Object = in.objects[in.idOf(*request.Get)].data; reply.Object == nil {
			reply.Error = refusal(protocol.CodeNotFound, "%s %s doesn't exist", request.Get.Kind, request.Get.Name)
		}
	case request.List != nil:
		reply.Objects, err = in.list(*request.List)
	case request.Delete != nil:
		h.delete(in.idOf(*request.Delete))
	case request.Patch != nil:
		reply.Error = in.missing(request.Patch.Target)
	case request.Job != nil:
		return h.job(request.Job.Object)
	case request.Exec != nil:
		return h.exec(*request.Exec), nil
	case request.HTTP != nil:
		return h.http(*request.HTTP), nil
	case request.Facts != nil:
		reply.Facts = &in.Facts
	case request.Secret != nil:
		reply.Secret = Secret(request.Secret.Name)
	case request.StepBegin != nil:
		reply.Step, err = h.beginStep(request.StepBegin.Name)
	case request.StepEnd != nil:
		h.open.Finished, h.open.Result = true, request.StepEnd.Result
		h.open = nil
	case request.Bind != nil:
		return h.bind(request.Bind.Requirement)
	case request.Export != nil:
		h.record(product{exports: map[string]json.RawMessage{request.Export.Name: request.Export.Value}})
	case request.Warning != nil:
		in.Last.Warnings = append(in.Last.Warnings, request.Warning.Text)
	case request.Note != nil:
		in.Last.Notes = append(in.Last.Notes, request.Note.Text)
	}
	return reply, err
}

// Secret returns the text that stands for a generated secret in a test's objects and commands.
func Secret(name string) string { return secretPrefix + name + ">" }

func (h *host) delete(id objectID) {
	delete(h.made.objects, id)
	if h.open != nil {
		delete(h.open.made.objects, id)
	}
	if !h.in.objects[id].isData {
		delete(h.in.objects, id)
	}
}

func (h *host) record(made product) {
	h.made.add(made)
	if h.open != nil {
		h.open.made.add(made)
	}
}

func (h *host) apply(objects ...json.RawMessage) error {
	for _, data := range objects {
		var text string
		if json.Unmarshal(data, &text) == nil {
			h.in.Last.YAML, h.in.hasYAML = append(h.in.Last.YAML, text), true
			continue
		}
		id, made, err := h.in.parse(data)
		if err != nil {
			return err
		}
		if id.kind != "Secret" && holdsSecret(string(data)) {
			return fmt.Errorf("%s/%s holds a generated secret, which kpkg fills in only in a Secret's data", id.kind, id.name)
		}
		// An action that applies one of the instance's objects doesn't take it over.
		made.scope = cmp.Or(h.in.objects[id].scope, h.scope)
		h.in.objects[id] = made
		h.record(product{objects: map[objectID]object{id: made}})
	}
	return nil
}

func (h *host) beginStep(name string) (*protocol.StepState, error) {
	if slices.Contains(h.named, name) {
		return nil, fmt.Errorf("the program has two steps named %s", name)
	}
	h.named = append(h.named, name)
	id := stepID{h.scope, name}
	if mark := h.in.steps[id]; mark != nil && mark.Finished {
		h.made.add(mark.made)
		for id, made := range mark.made.objects {
			if _, exists := h.in.objects[id]; !exists && id.kind != "Job" {
				h.in.objects[id] = made
			}
		}
		return &mark.StepState, nil
	}
	h.open = &step{StepState: protocol.StepState{Name: name}}
	h.in.steps[id], h.in.Last.Steps = h.open, append(h.in.Last.Steps, name)
	return &h.open.StepState, nil
}

func (h *host) bind(requirement string) (reply protocol.Reply, err error) {
	exports, installed := h.in.Dependencies[requirement]
	if !installed {
		reply.Error = refusal(protocol.CodeNotFound, "%s is not installed: give its exports in the Instance's Dependencies", requirement)
	}
	reply.Exports, err = codec.Marshal(exports)
	return reply, err
}

func (h *host) job(data json.RawMessage) (protocol.Reply, error) {
	var job k8s.Job
	if err := cmp.Or(codec.Unmarshal(data, &job), h.apply(data)); err != nil {
		return protocol.Reply{}, err
	}
	var output Output
	if h.in.Job != nil {
		output = h.in.Job(job)
	}
	return exited("Job "+job.Metadata.Name, output), nil
}

func (h *host) exec(call protocol.Exec) protocol.Reply {
	var output Output
	if h.in.Exec != nil {
		output = h.in.Exec(sdk.Ref(call.Target), sdk.Command{Args: call.Command, Container: call.Container, Stdin: call.Stdin})
	}
	return exited(call.Command[0], output)
}

func exited(subject string, output Output) protocol.Reply {
	reply := protocol.Reply{Output: &output}
	if output.Code != 0 {
		reply.Error = refusal(protocol.CodeFailed, "%s exited with %d: %s", subject, output.Code, cmp.Or(output.Stderr, output.Text))
	}
	return reply
}

func (h *host) http(call protocol.HTTP) protocol.Reply {
	if absent := h.in.missing(protocol.Ref{APIVersion: "v1", Kind: "Service", Name: call.Service}); absent != nil {
		return protocol.Reply{Error: absent}
	}
	output := Output{Code: 200}
	if h.in.HTTP != nil {
		output = h.in.HTTP(call)
	}
	if output.Code == 0 {
		return protocol.Reply{Error: refusal(protocol.CodeFailed, "Service %s gave no response", call.Service)}
	}
	return protocol.Reply{Output: &output}
}
