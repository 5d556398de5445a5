package sdktest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

func (h *host) job(data json.RawMessage) (*Output, error) {
	if err := h.apply(data); err != nil {
		return nil, err
	}
	if id, _, err := h.in.parse(data); err != nil || id.groupKind() != kindJob {
		return nil, errors.New("the program asked to run something that is not one batch/v1 Job")
	}
	var job k8s.Job
	if err := codec.Unmarshal(data, &job); err != nil {
		return nil, err
	}
	var output Output
	if h.in.Job != nil {
		output = h.in.Job(job)
	}
	return exited("Job "+job.Metadata.Name, output)
}

func (h *host) exec(call protocol.Exec) (*Output, error) {
	in := h.in
	switch {
	case in.Manifest != nil && !in.Manifest.Permissions.Exec:
		return nil, undeclared("run commands in pods", "exec: true")
	case in.generated.foundIn(call.Command...):
		return nil, errors.New("a command line can't hold a generated secret, as audit logs would show it: pass it on stdin")
	}
	id, err := h.read(call.Target)
	mayExist := in.hasUnknownObjects() || id.isAmong(controlledKinds)
	if isNotFound(err) && mayExist {
		err = nil
	}
	if err != nil {
		return nil, err
	}
	if in.isOthers(id) {
		return nil, fmt.Errorf("the program may not run commands in %s, which isn't its own", id)
	}
	var output Output
	if in.Exec != nil {
		output = in.Exec(sdk.Ref(call.Target), sdk.Command{Args: call.Command, Container: call.Container, Stdin: call.Stdin})
	}
	return exited(call.Command[0], output)
}

func exited(subject string, output Output) (*Output, error) {
	if output.Code != 0 {
		return &output, failure(protocol.CodeFailed, "%s exited with %d: %s", subject, output.Code, cmp.Or(output.Stderr, output.Text))
	}
	return &output, nil
}

func (h *host) http(call protocol.HTTP) (*Output, error) {
	id, err := h.read(protocol.Ref{APIVersion: "v1", Kind: "Service", Name: call.Service})
	if isNotFound(err) && h.in.hasYAML {
		err = nil
	}
	if err := cmp.Or(err, h.in.vetRequest(id, call.Port)); err != nil {
		return nil, err
	}
	output := Output{Code: 200}
	if h.in.HTTP != nil {
		output = h.in.HTTP(call)
	}
	if output.Code == 0 {
		return nil, failure(protocol.CodeFailed, "Service %s gave no response", call.Service)
	}
	return &output, nil
}
