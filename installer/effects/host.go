package effects

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

const (
	maxExportBytes = 32 << 10
	maxNotes       = 50
)

var errUnknownEffect = &protocol.Error{Code: protocol.CodeUnsupported, Message: "this kpkg doesn't know that effect; upgrade kpkg"}

// host answers the effects of one run of a program.
type host struct {
	// runner restores a skipped step's objects, and runs undo code that is owed.
	runner   *Runner
	inst     *instance.Instance
	scope    object.Scope
	journal  *instance.Journal
	backend  Backend
	redactor *secret.Redactor

	code      Code
	release   *instance.Release
	start     protocol.Start
	stepScope state.StepScope
	patches   *patch.Set
	archive   Archive

	made instance.Product
	// givenSecrets names the Secrets of others that the program may use. A binding adds to them.
	givenSecrets []string
	awaited      []awaitedObject
	// providerData holds, by requirement, the data of the providers that have given the program a binding so far.
	providerData map[string]state.DataRef
	// stepToUndo is the step that the program is asked to undo, until it has begun to.
	stepToUndo string
	// openStep is nil outside a step.
	openStep *openStep
	// chart is nil until the program renders or applies one.
	chart        *chartRun
	clearedHooks []object.ID
	// added lists the user's own objects.
	added []object.ID
}

func (h *host) run(ctx context.Context) (protocol.Done, error) {
	if err := h.applyAdded(ctx, true); err != nil {
		return protocol.Done{}, err
	}
	done, err := h.code.Program.Run(ctx, h.start, h)
	switch {
	case errors.Is(err, context.Canceled):
		return done, cmp.Or(context.Cause(ctx), err)
	case err != nil:
		return done, err
	case done.Error != "":
		return done, &ProgramError{done.Error}
	case h.openStep != nil:
		return done, fmt.Errorf("the program ended inside the step %s, which so didn't finish", h.openStep.name)
	case h.installing():
		if err := h.applyAdded(ctx, false); err != nil {
			return done, err
		}
		return done, cmp.Or(h.checkAwaited(), h.checkPatches())
	}
	return done, h.checkAwaited()
}

func (h *host) installing() bool {
	return h.start.Entry == protocol.EntryInstall || h.start.Entry == protocol.EntryUpgrade
}

// Log implements [Host].
func (h *host) Log(line string) { h.backend.Log(line) }

// Redact implements [Host].
func (h *host) Redact(text string) string { return h.redactor.Text(text) }

// TranscriptKey implements [Host]. Only one who may read the record knows its UID, which is empty before the first commit.
func (h *host) TranscriptKey() (key string, allowed bool) {
	return string(h.inst.Record.HeadUID), !h.runner.NoTranscripts
}

// Answer implements [Host].
func (h *host) Answer(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
	reply, err := h.answer(ctx, request)
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok {
		return reply, err
	}
	// A program could pass on a secret that it found in a message.
	reply.Error = &protocol.Error{Code: refusal.Code, Message: h.redactor.Text(refusal.Message)}
	return reply, nil
}

func (h *host) answer(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
	var none protocol.Reply
	runsSomething := request.Job != nil || request.Exec != nil || request.HTTP != nil
	if request.Changes() || runsSomething {
		if err := h.beginUndo(ctx); err != nil {
			return none, err
		}
	}
	if err := h.start.Allows(request); err != nil {
		return none, err
	}
	switch {
	case request.Apply != nil:
		return none, h.apply(ctx, *request.Apply)
	case request.RenderChart != nil:
		return h.renderChart(ctx, *request.RenderChart)
	case request.ApplyChart != nil:
		return none, h.applyChart(ctx, *request.ApplyChart)
	case request.Certificate != nil:
		return none, h.certificate(ctx, *request.Certificate)
	case request.Get != nil:
		return cluster.ReportUnavailable(h.get(cluster.WithImpatience(ctx), *request.Get))
	case request.List != nil:
		return cluster.ReportUnavailable(h.list(cluster.WithImpatience(ctx), *request.List))
	case request.Patch != nil:
		return none, h.patch(ctx, *request.Patch)
	case request.Delete != nil:
		return none, h.delete(ctx, *request.Delete)
	case request.Wait != nil:
		return none, h.wait(ctx, *request.Wait)
	case request.Job != nil:
		return h.job(ctx, *request.Job)
	case request.Exec != nil:
		return h.exec(ctx, *request.Exec)
	case request.Save != nil, request.Load != nil:
		return h.stream(ctx, *cmp.Or(request.Save, request.Load))
	case request.HTTP != nil:
		return h.http(ctx, *request.HTTP)
	case request.Facts != nil:
		facts, err := h.backend.Facts(ctx)
		return protocol.Reply{Facts: &facts}, err
	case request.Secret != nil:
		return h.secret(ctx, *request.Secret)
	case request.StepBegin != nil:
		return h.beginStep(ctx, request.StepBegin.Name)
	case request.StepEnd != nil:
		return none, h.endStep(ctx, request.StepEnd.Result)
	case request.Bind != nil:
		return h.bind(ctx, *request.Bind)
	case request.Export != nil:
		return none, h.export(*request.Export)
	case request.DataReplaced != nil:
		return none, h.dataReplaced(ctx)
	case request.Note != nil:
		return none, h.note(h.redactor.Clean(request.Note.Text))
	case request.Progress != nil:
		h.backend.Progress(h.redactor.Clean(request.Progress.Text))
	case request.Warning != nil:
		h.backend.Warn(h.redactor.Clean(request.Warning.Text))
	case request.NoReturn != nil:
		return none, h.noReturn(ctx, cmp.Or(h.redactor.Clean(request.NoReturn.Text), "the package says so"))
	case request.Unforeseen != nil:
		return none, h.backend.Unforeseen(cmp.Or(h.redactor.Clean(request.Unforeseen.Text), "a result that only a real run has"))
	default:
		return none, errUnknownEffect
	}
	return none, nil
}

func (h *host) noReturn(ctx context.Context, why string) error {
	if err := h.backend.Milestone("pass a point of no return"); err != nil {
		return err
	}
	h.backend.Warn("point of no return, after which a failure is not undone: " + why)
	return h.runner.PassNoReturn(ctx, why)
}

// addToProduct notes something that the program has made, in the open step too.
func (h *host) addToProduct(change func(*instance.Product)) {
	change(&h.made)
	if h.openStep != nil {
		change(&h.openStep.made)
	}
}

func (h *host) note(text string) error {
	if len(h.made.Notes) >= maxNotes {
		return fmt.Errorf("the program wrote more than %d notes", maxNotes)
	}
	h.addToProduct(func(p *instance.Product) { p.Notes = append(p.Notes, text) })
	return nil
}

func (h *host) holdsSecret(value json.RawMessage) bool {
	text := string(value)
	return h.redactor.Holds(text) || h.inst.Secrets.Mentions(text)
}

func (h *host) export(export protocol.Export) error {
	if export.Name == "" || len(export.Value) == 0 {
		return errors.New("an export needs a name and a value")
	}
	if h.holdsSecret(export.Value) {
		return fmt.Errorf("the export %s holds a secret, and exports are not kept secret: export the name of a Secret instead", export.Name)
	}
	h.addToProduct(func(p *instance.Product) { p.AddExports(map[string]json.RawMessage{export.Name: export.Value}) })
	size := 0
	for name, value := range h.made.Exports {
		size += len(name) + len(value)
	}
	if size > maxExportBytes {
		return fmt.Errorf("the program's exports are larger than %d KiB", maxExportBytes>>10)
	}
	return nil
}

func (h *host) secret(ctx context.Context, call protocol.Secret) (protocol.Reply, error) {
	spec := state.SecretSpec{Name: call.Name, Length: cmp.Or(call.Length, secret.DefaultLength)}
	if dependent, ok := h.stepScope.Dependent(); ok {
		spec.Name = secret.BindingPrefix(dependent) + spec.Name
	}
	reply := protocol.Reply{Secret: h.inst.Secrets.Reference(spec.Name)}
	if err := h.runner.UseSecret(ctx, spec); err != nil {
		return reply, err
	}
	h.addToProduct(func(p *instance.Product) { p.Secrets = collect.Union(p.Secrets, []state.SecretSpec{spec}) })
	if call.Renew {
		if err := h.renew(ctx, spec); err != nil {
			return reply, err
		}
	}
	// A resumed action skips the step that renewed the secret, and must still see the new value. Undo code sees the old one.
	renewed := h.journal.Pending().Renewed[spec.Name]
	if renewed != "" && h.start.Entry != protocol.EntryUndo {
		h.inst.Secrets.Stage(spec.Name, renewed)
	}
	return reply, nil
}

func (h *host) renew(ctx context.Context, spec state.SecretSpec) error {
	h.backend.Work("renew the secret " + spec.Name)
	if h.journal.Pending().Renewed[spec.Name] != "" {
		return nil
	}
	return h.journal.Update(ctx, func(record *state.Record) {
		record.Pending.Renewed = collect.With(record.Pending.Renewed, spec.Name, h.inst.Secrets.Generate(spec.Length))
	})
}
