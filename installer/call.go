package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/state"
)

// call runs one entry point of a release's program.
func (r *run) call(ctx context.Context, rel *release, start protocol.Start, scope state.StepScope) (*session, error) {
	pkg, err := r.in.findPackage(ctx, rel)
	if err != nil {
		return nil, err
	}
	program, err := r.in.program(pkg)
	if err != nil {
		return nil, err
	}
	start.Name, start.Namespace, start.Package, start.Version, start.Config = r.key.Name, r.namespace, rel.Package, rel.Version, rel.config
	// A check and a binding follow the instance's own program, and see what that has just exported.
	exports := r.result.exports
	if follows := start.Entry == protocol.EntryCheck || start.Binding != nil && !r.op.Removes(); !follows && r.latest != nil && r.latest.Package == rel.Package {
		exports = r.latest.output.Exports
	}
	if len(exports) > 0 {
		if start.Exports, err = json.Marshal(exports); err != nil {
			return nil, err
		}
	}
	s := &session{
		run: r, entry: start.Entry, scope: scope, permissions: pkg.Permissions, images: pkg.ImageMap,
		rel: rel, givenSecrets: rel.givenSecrets(), data: map[string]state.DataRef{},
	}
	if start.Step != nil {
		s.undoes = start.Step.Name
	}
	if s.patches, err = patch.NewSet(rel.input.Patches, r.namespace); err != nil {
		return nil, err
	}
	if err := r.in.learnSecrets(ctx, r.member, rel); err != nil {
		return nil, err
	}
	done, err := r.in.Runner.Run(ctx, program, start, s)
	if err == nil {
		// Compiled code may have served in its place, and a removal may have nowhere else to get it.
		err = pkg.Keep(ctx)
	}
	s.unhandled = done.Unhandled
	switch {
	case errors.Is(err, context.Canceled):
		return s, cmp.Or(context.Cause(ctx), err)
	case err != nil:
		return s, err
	case done.Error != "":
		return s, &programError{done.Error}
	case s.step != nil:
		return s, fmt.Errorf("the program ended inside the step %s, which so didn't finish", s.stepName)
	}
	return s, nil
}

// Log implements hooks.Host.
func (s *session) Log(line string) { s.world.tell(newsLog, line) }

// Redact implements hooks.Host.
func (s *session) Redact(text string) string { return s.in.secrets.text(text) }

// programError is a failure that a program reported itself.
type programError struct{ message string }

func (e *programError) Error() string { return e.message }

// withHint adds a line to an error, unless it already mentions the topic or is no fault of the program.
func withHint(ctx context.Context, err error, topic, hint string) error {
	if errors.Is(err, errUnforeseen) || cutOff(ctx, err) || strings.Contains(err.Error(), topic) {
		return err
	}
	return fmt.Errorf("%w\n%s", err, hint)
}
