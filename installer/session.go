package installer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

const (
	maxExportBytes = 32 << 10
	maxNotes       = 50
	maxTextBytes   = 8 << 10
)

var errUnknownEffect = &protocol.Error{Code: protocol.CodeUnsupported, Message: "this kpkg doesn't know that effect; upgrade kpkg"}

// session answers the effects of one run of a program. It holds the policy; its run's world does the work.
type session struct {
	*run
	product
	entry        protocol.Entry
	scope        state.StepScope
	permissions  pkgformat.Permissions
	givenSecrets []string
	rel          *release
	// images maps default images to their mirrors.
	images  map[string]string
	patches *patch.Set

	// data holds, by requirement, the data of the providers that have given the program a binding so far.
	data map[string]state.DataRef
	// undoes is the step that the program is asked to undo, until it has begun to.
	undoes string

	// step collects what the open step makes. It is nil outside a step.
	step      *product
	stepName  string
	unhandled bool
}

// Answer implements hooks.Host.
func (s *session) Answer(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
	reply, err := s.answer(ctx, request)
	if refusal, ok := errors.AsType[*protocol.Error](err); ok {
		// A program could pass on a secret that it found in a message.
		reply.Error, err = &protocol.Error{Code: refusal.Code, Message: s.in.secrets.text(refusal.Message)}, nil
	}
	return reply, err
}

func (s *session) answer(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
	var none protocol.Reply
	changes := request.Apply != nil || request.Patch != nil || request.Delete != nil || request.StepBegin != nil || request.DataReplaced != nil
	runsSomething := request.Job != nil || request.Exec != nil || request.HTTP != nil
	if changes || runsSomething {
		if err := s.beginUndo(ctx); err != nil {
			return none, err
		}
	}
	switch {
	case changes && s.entry == protocol.EntryCheck:
		return none, errors.New("a check may read, run Jobs and commands and send requests, but not change objects or run steps")
	case request.Apply != nil:
		return none, s.apply(ctx, *request.Apply)
	case request.Get != nil:
		return s.get(ctx, *request.Get)
	case request.List != nil:
		return s.list(ctx, *request.List)
	case request.Patch != nil:
		return none, s.patch(ctx, *request.Patch)
	case request.Delete != nil:
		return none, s.delete(ctx, *request.Delete)
	case request.Wait != nil:
		return none, s.wait(ctx, *request.Wait)
	case request.Job != nil:
		return s.job(ctx, *request.Job)
	case request.Exec != nil:
		return s.exec(ctx, *request.Exec)
	case request.HTTP != nil:
		return s.http(ctx, *request.HTTP)
	case request.Facts != nil:
		return s.facts(ctx)
	case request.Secret != nil:
		return s.secret(ctx, *request.Secret)
	case request.StepBegin != nil:
		return s.beginStep(ctx, request.StepBegin.Name)
	case request.StepEnd != nil:
		return none, s.endStep(ctx, request.StepEnd.Result)
	case request.Bind != nil:
		return s.bind(ctx, request.Bind.Requirement)
	case request.Export != nil:
		return none, s.export(*request.Export)
	case request.DataReplaced != nil:
		return none, s.dataReplaced(ctx)
	case request.Note != nil:
		return none, s.note(s.in.clean(request.Note.Text))
	case request.Progress != nil:
		s.world.tell(newsProgress, s.in.clean(request.Progress.Text))
	case request.Warning != nil:
		s.world.tell(newsWarning, s.in.clean(request.Warning.Text))
	case request.NoReturn != nil:
		why := "the package says so"
		if text := request.NoReturn.Text; text != "" {
			why = s.in.clean(text)
		}
		s.world.tell(newsWarning, "point of no return, after which a failure is not undone: "+why)
		return none, s.passNoReturn(ctx, why)
	case request.Unforeseen != nil:
		return none, s.world.unforeseen(s.in.clean(request.Unforeseen.Text))
	default:
		return none, errUnknownEffect
	}
	return none, nil
}

// clean redacts and bounds text from a program or a pod. It redacts first, as a secret cut in two would go unseen.
func (in *Installer) clean(text string) string {
	text = in.secrets.text(text)
	if len(text) > maxTextBytes {
		return text[:maxTextBytes] + "…"
	}
	return text
}

// record notes something that the program made, in the open step too.
func (s *session) record(change func(*product)) {
	change(&s.product)
	if s.step != nil {
		change(s.step)
	}
}

func (s *session) note(text string) error {
	if len(s.notes) == maxNotes {
		return fmt.Errorf("the program wrote more than %d notes", maxNotes)
	}
	s.record(func(p *product) { p.notes = append(p.notes, text) })
	return nil
}

func (s *session) export(export protocol.Export) error {
	if export.Name == "" || len(export.Value) == 0 {
		return errors.New("an export needs a name and a value")
	}
	if text := string(export.Value); s.in.secrets.text(text) != text || s.vault.mentions(text) {
		return fmt.Errorf("the export %s holds a secret, and exports are not kept secret: export the name of a Secret instead", export.Name)
	}
	s.record(func(p *product) { p.addExports(map[string]json.RawMessage{export.Name: export.Value}) })
	size := 0
	for name, value := range s.exports {
		size += len(name) + len(value)
	}
	if size > maxExportBytes {
		return fmt.Errorf("the program's exports are larger than %d KiB", maxExportBytes>>10)
	}
	return nil
}

func (p *product) addExports(exports map[string]json.RawMessage) {
	if p.exports == nil && len(exports) > 0 {
		p.exports = map[string]json.RawMessage{}
	}
	maps.Copy(p.exports, exports)
}
