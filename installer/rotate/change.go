package rotate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// Request names the secrets to renew: all those of a dependent's binding, or some of the instance's own.
type Request struct {
	// Dependent is as [state.Binding.String] names it.
	Dependent string
	// Secrets may be empty if the instance has only one.
	Secrets []string
	// NoWait doesn't wait for the pods that are restarted.
	NoWait  bool
	Timeout time.Duration
}

// Change returns the change that carries out a request.
func Change(inst instance.Instance, client cluster.Client, request Request) (*txn.Change, error) {
	c := txn.NewChange(inst)
	if c.Current == nil {
		return nil, &instance.UnfinishedError{Key: c.Key, Pending: c.Record.Pending}
	}
	specs, err := chooseSecrets(&inst, request)
	if err != nil {
		return nil, err
	}
	var binding state.Binding
	if request.Dependent != "" {
		binding = *c.Record.BindingNamed(request.Dependent)
	}
	if binding.Remote != nil && !c.HasCopies(binding) {
		return nil, fmt.Errorf("%s would be locked out, as its copy of the Secret is out of reach: it is gone, or you may not read Secrets in namespace %s\nLeave the command to someone with rights in both namespaces",
			binding, binding.Remote.Namespace)
	}
	c.Op, c.Action = state.OpRun, &protocol.ActionCall{Name: "rotate", Args: slices.Sorted(slices.Values(secret.Names(specs)))}
	c.Procedure = &rotation{change: c, binding: binding, client: client, noWait: request.NoWait, timeout: request.Timeout, specs: specs}
	return c, c.Admit()
}

func chooseSecrets(inst *instance.Instance, request Request) ([]state.SecretSpec, error) {
	name, own := inst.Key.Name, inst.Current.Output.Secrets
	if request.Dependent != "" {
		if binding := inst.Record.BindingNamed(request.Dependent); binding != nil && len(binding.Output.Secrets) > 0 {
			return binding.Output.Secrets, nil
		}
		return nil, fmt.Errorf("%s has no generated secret for %s%s", name, request.Dependent, choices(inst))
	}
	if len(request.Secrets) == 0 {
		// With bindings, the user may well mean one of those.
		if len(own) == 1 && len(inst.Record.Bindings)+len(inst.Current.Output.Bound) == 0 {
			return own, nil
		}
		return nil, fmt.Errorf("no secret of %s is named%s", name, choices(inst))
	}
	for _, wanted := range request.Secrets {
		if !slices.Contains(secret.Names(own), wanted) {
			return nil, fmt.Errorf("%s has no generated secret %q%s", name, wanted, choices(inst))
		}
	}
	return slices.DeleteFunc(slices.Clone(own), func(spec state.SecretSpec) bool { return !slices.Contains(request.Secrets, spec.Name) }), nil
}

// choices lists, as the rest of an error, the commands that would work.
func choices(inst *instance.Instance) string {
	name, output := inst.Key.Name, inst.Current.Output
	var commands []string
	for _, spec := range output.Secrets {
		commands = append(commands, name+" "+spec.Name)
	}
	for _, binding := range inst.Record.Bindings {
		if len(binding.Output.Secrets) > 0 {
			commands = append(commands, name+" --for "+binding.String())
		}
	}
	for _, provider := range output.Bound {
		key := state.ParseKey(provider, inst.Namespace)
		command := key.Name + " --for " + state.NewBinding(key, inst.Key, inst.Namespace).String()
		if !key.Within(inst.Namespace) {
			command += key.NamespaceFlag()
		}
		commands = append(commands, command)
	}
	switch {
	case len(commands) > 0:
		return ". The choices are:\n  kpkg rotate " + strings.Join(commands, "\n  kpkg rotate ")
	case output.Chart != nil:
		return ", and it has none that kpkg has generated. A password that a chart draws can't be renewed by kpkg, as the chart can't tell its app: change it there, and then set it in the values"
	}
	return ", and it has none that kpkg has generated"
}
