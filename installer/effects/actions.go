package effects

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/permit"
)

func (h *host) job(ctx context.Context, call protocol.Job) (protocol.Reply, error) {
	items, err := h.accept(ctx, []json.RawMessage{call.Object})
	if err != nil {
		return protocol.Reply{}, err
	}
	if len(items) != 1 || !object.IsJob(items[0].ID()) {
		return protocol.Reply{}, errors.New("the program asked to run something that is not one batch/v1 Job")
	}
	return h.backend.RunJob(ctx, items[0])
}

// Archive holds the streams that backup code saves, or that restore code loads. It calls run with the data.
type Archive func(name string, run func(cluster.Streams) error) error

func (h *host) exec(ctx context.Context, call protocol.Exec) (protocol.Reply, error) {
	target, err := h.commandTarget(ctx, call)
	if err != nil {
		return protocol.Reply{}, err
	}
	return h.backend.Exec(ctx, target, call)
}

func (h *host) stream(ctx context.Context, call protocol.Stream) (reply protocol.Reply, err error) {
	target, err := h.commandTarget(ctx, call.Exec)
	if err != nil {
		return reply, err
	}
	err = h.archive(call.Name, func(data cluster.Streams) error {
		reply, err = h.backend.Stream(ctx, target, call.Exec, data)
		return err
	})
	return reply, err
}

func (h *host) commandTarget(ctx context.Context, call protocol.Exec) (*object.Object, error) {
	switch {
	case !h.code.Exec:
		return nil, permit.Undeclared("run commands in pods", "exec: true")
	case len(call.Command) == 0:
		return nil, errors.New("the program asked to run an empty command")
	case h.inst.Secrets.Mentions(call.Command...):
		return nil, errors.New("a command line can't hold a generated secret, as audit logs would show it: pass it on stdin")
	}
	live, err := h.read(ctx, call.Target, Access{What: "run `" + h.redactor.CommandLine(call.Command) + "` in a pod"})
	if err != nil {
		return nil, err
	}
	if own, err := cluster.OwnsThroughControllers(ctx, h.runner.Cluster, h.inst.Scope, live.Object); !own {
		return nil, cmp.Or(err, fmt.Errorf("the program may not run commands in %s, which isn't its own", live.ID()))
	}
	return live.Object, nil
}

func (h *host) http(ctx context.Context, call protocol.HTTP) (protocol.Reply, error) {
	service := protocol.Ref{APIVersion: "v1", Kind: object.KindService, Name: call.Service}
	live, err := h.read(ctx, service, Access{What: "send a request to Service/" + call.Service})
	if err != nil {
		return protocol.Reply{}, err
	}
	// The API server dials for us, so a Service that leads anywhere but to pods would lend its network.
	spec := object.Field[corev1.ServiceSpec](live.Object, "spec")
	if !h.inst.Owns(live.Object) || len(spec.Selector) == 0 || spec.Type == corev1.ServiceTypeExternalName {
		return protocol.Reply{}, fmt.Errorf("the program may not send requests to %s: only to its own Services that select pods", live.ID())
	}
	i := slices.IndexFunc(spec.Ports, func(port corev1.ServicePort) bool {
		return call.Port == "" || call.Port == port.Name || call.Port == strconv.Itoa(int(port.Port))
	})
	if i < 0 {
		return protocol.Reply{}, fmt.Errorf("%s has no port %q", live.ID(), call.Port)
	}
	call.Port = cmp.Or(spec.Ports[i].Name, strconv.Itoa(int(spec.Ports[i].Port)))
	return h.backend.HTTP(ctx, h.inst.Namespace, call)
}

// RequestLine describes a request to a Service.
func RequestLine(call protocol.HTTP) string {
	return fmt.Sprintf("%s %s to Service/%s", cmp.Or(call.Method, http.MethodGet), cmp.Or(call.Path, "/"), call.Service)
}
