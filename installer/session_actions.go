package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

func (s *session) job(ctx context.Context, call protocol.Job) (protocol.Reply, error) {
	items, err := s.admit(ctx, []json.RawMessage{call.Object})
	if err != nil {
		return protocol.Reply{}, err
	}
	if len(items) != 1 || !isJob(items[0].ID()) {
		return protocol.Reply{}, errors.New("the program asked to run something that is not one batch/v1 Job")
	}
	return s.world.runJob(ctx, items[0])
}

func (s *session) exec(ctx context.Context, call protocol.Exec) (protocol.Reply, error) {
	var none protocol.Reply
	switch {
	case !s.permissions.Exec:
		return none, undeclared("run commands in pods", "exec: true")
	case len(call.Command) == 0:
		return none, errors.New("the program asked to run an empty command")
	case s.vault.mentions(call.Command...):
		return none, errors.New("a command line can't hold a generated secret, as audit logs would show it: pass it on stdin")
	}
	live, err := s.read(ctx, call.Target)
	if err != nil {
		return none, err
	}
	if own, err := s.ownsThroughControllers(ctx, live.object); !own {
		return none, cmp.Or(err, fmt.Errorf("the program may not run commands in %s, which isn't its own", live.ID()))
	}
	return s.world.exec(ctx, live.object, call)
}

func (s *session) http(ctx context.Context, call protocol.HTTP) (protocol.Reply, error) {
	live, err := s.read(ctx, protocol.Ref{APIVersion: "v1", Kind: object.KindService, Name: call.Service})
	if err != nil {
		return protocol.Reply{}, err
	}
	// The API server dials for us, so a Service that leads anywhere but to pods would lend its network.
	spec := object.Field[corev1.ServiceSpec](live.object, "spec")
	if !s.owns(live.object) || len(spec.Selector) == 0 || spec.Type == corev1.ServiceTypeExternalName {
		return protocol.Reply{}, fmt.Errorf("the program may not send requests to %s: only to its own Services that select pods", live.ID())
	}
	i := slices.IndexFunc(spec.Ports, func(port corev1.ServicePort) bool {
		return call.Port == "" || call.Port == port.Name || call.Port == strconv.Itoa(int(port.Port))
	})
	if i < 0 {
		return protocol.Reply{}, fmt.Errorf("%s has no port %q", live.ID(), call.Port)
	}
	call.Port = cmp.Or(spec.Ports[i].Name, strconv.Itoa(int(spec.Ports[i].Port)))
	return s.world.http(ctx, s.namespace, call)
}

func (s *session) secret(ctx context.Context, call protocol.Secret) (protocol.Reply, error) {
	spec := state.SecretSpec{Name: call.Name, Length: cmp.Or(call.Length, defaultSecretLength)}
	if dependent, ok := s.scope.Dependent(); ok {
		spec.Name = bindingSecretPrefix(dependent) + spec.Name
	}
	reply := protocol.Reply{Secret: s.vault.reference(spec.Name)}
	if call.Renew && s.entry != protocol.EntryAction {
		return reply, fmt.Errorf("the program asked to renew the secret %s, which only an action may", spec.Name)
	}
	if err := s.useSecret(ctx, spec); err != nil {
		return reply, err
	}
	s.record(func(p *product) { p.addSecrets(spec) })
	if call.Renew {
		s.world.tell(newsWork, "renew the secret "+spec.Name)
	}
	if call.Renew && s.ledger.Pending.Renewed[spec.Name] == "" {
		err := s.world.journal(ctx, func(record *state.Record) {
			record.Pending.Renewed = with(record.Pending.Renewed, spec.Name, s.vault.generate(spec.Length))
		})
		if err != nil {
			return reply, err
		}
	}
	// After a resume the step that renewed it is skipped, and the value still holds.
	if value := s.ledger.Pending.Renewed[spec.Name]; value != "" && !s.unwinding {
		s.vault.stage(spec.Name, value)
	}
	return reply, nil
}

func (p *product) addSecrets(specs ...state.SecretSpec) {
	for _, spec := range specs {
		if !slices.Contains(p.secrets, spec) {
			p.secrets = append(p.secrets, spec)
		}
	}
}
