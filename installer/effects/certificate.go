package effects

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/https"
	"kpkg.dev/kpkg/installer/object"
)

// certificate applies what keeps a route's certificate. The package needs no permission for that: the host writes the
// objects, their Secret must be the instance's own, and an annotation on its Ingress would get it as much.
func (h *host) certificate(ctx context.Context, call protocol.Certificate) error {
	if !h.installing() || h.openStep != nil {
		return errors.New("a program may ask for a certificate only in its install or upgrade code, and outside any step")
	}
	request := https.Request{Certificate: call, Namespace: h.inst.Namespace, Offline: h.backend.Offline(), Warn: h.backend.Warn}
	needed, err := request.Needed(ctx, h.backend)
	if err != nil || !needed {
		return err
	}
	request.DefaultIssuer, err = h.defaultIssuer(ctx)
	if err != nil {
		return err
	}
	objects, err := request.Objects(ctx, h.backend)
	if err != nil {
		return err
	}
	rights := h.code.Rights
	rights.Write = append(slices.Clip(rights.Write), object.KindOf(https.Certificates.ID("", "")))
	items, err := h.acceptWith(ctx, rights, objects)
	if err != nil {
		return err
	}
	return h.backend.Apply(cluster.WithExpectedWarning(ctx, https.EmptySecretWarning), items)
}

// defaultIssuer brings cert-manager if the cluster has none, and returns the ClusterIssuer that it offers, if any.
func (h *host) defaultIssuer(ctx context.Context) (string, error) {
	reply, err := h.answer(ctx, protocol.Request{Bind: &protocol.Bind{Requirement: protocol.CertManagerDependency}})
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == protocol.CodeNotFound {
		return "", nil // it runs without kpkg
	}
	if err != nil {
		return "", err
	}
	var exports struct {
		Issuer string `json:"issuer"`
	}
	err = json.Unmarshal(reply.Exports, &exports)
	return exports.Issuer, err
}
