package sdktest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
)

// scope says whose an object or a step is. Seeded objects have none.
type scope string

const (
	ownScope    scope = "instance"
	actionScope scope = "action"
)

func bindingScope(dependent string) scope { return scope("binding/" + dependent) }

func (s scope) dependent() (string, bool) { return strings.CutPrefix(string(s), "binding/") }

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
	notes   int
}

func (p *product) add(more product) {
	if p.objects == nil {
		p.objects, p.exports = map[objectID]object{}, map[string]json.RawMessage{}
	}
	maps.Copy(p.objects, more.objects)
	maps.Copy(p.exports, more.exports)
	p.notes += more.notes
}

// host answers the effects of one run.
type host struct {
	in    *Instance
	entry protocol.Entry
	// action is nil unless the entry point is an action.
	action *protocol.ActionCall
	scope  scope
	made   product
	named  []string
	open   *step
	done   protocol.Done
	// fault is the first effect at which kpkg would have ended the run.
	fault error

	givenSecrets []string
	borrowed     []borrowing
	// applied holds all that the run has applied, even if it has since deleted it.
	applied map[objectID]bool
	// bound says that a dependency has given the program its exports.
	bound bool

	renderedChart, appliedChart bool
}

// Call implements wire.Host.
func (h *host) Call(request protocol.Request) (protocol.Reply, error) {
	if request.Done != nil {
		h.done = *request.Done
	}
	if request.Done != nil || h.fault != nil {
		return protocol.Reply{}, h.fault
	}
	h.in.Last.Effects = append(h.in.Last.Effects, request)
	reply, err := h.answer(request)
	if handleable, ok := errors.AsType[*protocol.Error](err); ok {
		reply.Error = handleable
	} else {
		h.fault = err
	}
	return reply, h.fault
}

// outcome is the error of a run whose program has returned.
func (h *host) outcome() error {
	switch {
	case h.fault != nil:
		return h.fault
	case h.done.Error != "":
		return errors.New(h.done.Error)
	case h.open != nil:
		return fmt.Errorf("the program ended inside the step %s, which so didn't finish", h.open.Name)
	}
	return h.settleBorrowed()
}

// failure is an error that the program can handle. Any other ends the run.
func failure(code protocol.Code, format string, args ...any) error {
	return &protocol.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func isNotFound(err error) bool {
	handleable, ok := errors.AsType[*protocol.Error](err)
	return ok && handleable.Code == protocol.CodeNotFound
}

func (h *host) answer(request protocol.Request) (reply protocol.Reply, err error) {
	if err := h.vetEntry(request); err != nil {
		return reply, err
	}
	in := h.in
	switch {
	case request.Apply != nil:
		err = h.apply(request.Apply.Objects...)
	case request.RenderChart != nil:
		reply.Chart, err = h.renderChart(*request.RenderChart)
	case request.ApplyChart != nil:
		err = h.applyChart(*request.ApplyChart)
	case request.Certificate != nil:
		err = h.certificate(*request.Certificate)
	case request.Get != nil:
		reply.Object, err = h.get(*request.Get)
	case request.List != nil:
		reply.Objects, err = h.list(*request.List)
	case request.Delete != nil:
		err = h.delete(*request.Delete)
	case request.Patch != nil:
		err = h.patch(*request.Patch)
	case request.Wait != nil:
		for _, target := range request.Wait.Targets {
			err = cmp.Or(err, in.mayRead(in.idOf(target)))
		}
	case request.Job != nil:
		reply.Output, err = h.job(request.Job.Object)
	case request.Exec != nil:
		reply.Output, err = h.exec(*request.Exec)
	case request.Save != nil:
		err = h.save(*request.Save)
	case request.Load != nil:
		err = h.load(*request.Load)
	case request.HTTP != nil:
		reply.Output, err = h.http(*request.HTTP)
	case request.Facts != nil:
		reply.Facts = &in.Facts
	case request.Secret != nil:
		reply.Secret, err = h.secret(*request.Secret)
	case request.StepBegin != nil:
		reply.Step, err = h.beginStep(request.StepBegin.Name)
	case request.StepEnd != nil:
		err = h.endStep(request.StepEnd.Result)
	case request.Bind != nil:
		reply.Exports, err = h.bind(*request.Bind)
	case request.Export != nil:
		err = h.export(*request.Export)
	case request.Warning != nil:
		in.Last.Warnings = append(in.Last.Warnings, request.Warning.Text)
	case request.Note != nil:
		err = h.note(request.Note.Text)
	}
	return reply, err
}

// read resolves a reference to an object that exists and that the program may see.
func (h *host) read(ref protocol.Ref) (objectID, error) {
	id := h.in.idOf(ref)
	if ref.Name == "" {
		return id, fmt.Errorf("the program asked for a %s with no name", ref.Kind)
	}
	if err := h.in.mayRead(id); err != nil {
		return id, err
	}
	if !h.in.exists(id) {
		return id, failure(protocol.CodeNotFound, "%s doesn't exist", id)
	}
	if !h.mayReveal(id) {
		return id, secretRefusal("the program asks for", id.name)
	}
	return id, nil
}

func (h *host) get(ref protocol.Ref) (json.RawMessage, error) {
	id, err := h.read(ref)
	if err != nil {
		return nil, err
	}
	return h.in.objects[id].data, nil
}

// delete succeeds for what is already gone, so that it is safe to repeat.
func (h *host) delete(ref protocol.Ref) error {
	id, err := h.read(ref)
	if err == nil {
		err = h.in.mayChange("delete", id)
	}
	if err != nil && !isNotFound(err) {
		return err
	}
	delete(h.made.objects, id)
	if h.open != nil {
		delete(h.open.made.objects, id)
	}
	if !h.in.objects[id].isData {
		delete(h.in.objects, id)
	}
	return nil
}

func (h *host) record(made product) {
	h.made.add(made)
	if h.open != nil {
		h.open.made.add(made)
	}
}

func (h *host) apply(objects ...json.RawMessage) error {
	batch := map[objectID]map[string]any{}
	for _, data := range expandLists(objects) {
		var text string
		if json.Unmarshal(data, &text) == nil {
			h.in.Last.YAML, h.in.hasYAML = append(h.in.Last.YAML, text), true
			if err := h.vetYAML(text); err != nil {
				return err
			}
			continue
		}
		id, made, err := h.in.parse(data)
		if err != nil {
			return fmt.Errorf("the program gave a bad object: %w", err)
		}
		normal, err := normalise(id, data)
		if err := cmp.Or(h.in.confine(id), err); err != nil {
			return err
		}
		if twin := batch[id]; twin != nil && !reflect.DeepEqual(twin, normal) {
			return fmt.Errorf("the program gave two different objects named %s", id)
		}
		batch[id] = normal
		if err := h.admit(id, made, normal); err != nil {
			return err
		}
		// An action that applies one of the instance's objects doesn't take it over.
		made.scope, made.applied = cmp.Or(h.in.objects[id].scope, h.scope), data
		made.isData = made.isData || h.in.objects[id].isData // an apply takes no keep mark off
		h.in.put(id, made)
		h.applied[id] = true
		h.record(product{objects: map[objectID]object{id: made}})
		if id.groupKind() == kindSecret {
			h.in.learnSecretData(data, false)
		}
	}
	if len(h.made.objects) > maxObjects {
		return fmt.Errorf("the program gave more than %d objects, the limit for one instance", maxObjects)
	}
	return nil
}

// vetYAML checks the documents that parseYAML can read. It doesn't learn the types
// of scalars, so it can't tell what is malformed, and puts nothing in the cluster.
func (h *host) vetYAML(text string) error {
	var objects []json.RawMessage
	for _, document := range documentBreakPattern.Split(text, -1) {
		if root, err := parseYAML(document); err != nil {
			h.in.hasUnreadYAML = true
		} else if root.kind != yamlNull {
			objects = append(objects, h.in.encode(root.value()))
		}
	}
	for _, data := range expandLists(objects) {
		id, made, _ := h.in.parse(data)
		if id.kind == "" || id.name == "" || !bytes.HasPrefix(field(data, "apiVersion"), []byte(`"`)) {
			h.in.hasUnreadYAML = true
			continue
		}
		h.in.inYAML[id] = true
		fields, _ := decode(data).(map[string]any)
		switch id.groupKind() {
		case kindSecret:
			delete(fields, "stringData")
		case kindCRD:
			h.in.registerCRD(data)
		}
		if err := cmp.Or(h.in.confine(id), h.admit(id, made, fields)); err != nil {
			return err
		}
	}
	return nil
}

// admit checks one object. In its normal form a Secret's data is in base64, so a generated secret doesn't show there.
func (h *host) admit(id objectID, made object, normal map[string]any) error {
	if err := errors.Join(h.in.mayWrite(id), h.vetWrite(id, object{}, made)); err != nil {
		return err
	}
	if h.in.generated.foundIn(textsOf(normal)...) {
		return fmt.Errorf("%s holds a generated secret, which only a Secret's data may: put it in a Secret and refer to that", id)
	}
	if live := h.in.objects[id]; live.foreign {
		return foreignError(id, live)
	}
	return nil
}

func (h *host) note(text string) error {
	if h.made.notes >= maxNotes {
		return fmt.Errorf("the program wrote more than %d notes", maxNotes)
	}
	h.record(product{notes: 1})
	h.in.Last.Notes = append(h.in.Last.Notes, text)
	return nil
}

func (h *host) holdsSecret(value json.RawMessage) bool {
	texts := textsOf(decode(value))
	return h.in.generated.foundIn(texts...) || h.in.sensitive.foundIn(texts...)
}

func (h *host) export(export protocol.Export) error {
	if export.Name == "" {
		return errors.New("an export needs a name and a value")
	}
	if h.holdsSecret(export.Value) {
		return fmt.Errorf("the export %s holds a secret, and exports are not kept secret: export the name of a Secret instead", export.Name)
	}
	h.record(product{exports: map[string]json.RawMessage{export.Name: export.Value}})
	size := 0
	for name, value := range h.made.exports {
		size += len(name) + len(value)
	}
	if size > maxExportBytes {
		return fmt.Errorf("the program's exports are larger than %d KiB", maxExportBytes>>10)
	}
	return nil
}
