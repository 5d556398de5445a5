package sdktest

import (
	"errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

func isAlwaysOptional(dependency string) bool {
	return dependency == protocol.IngressDependency || dependency == protocol.CertManagerDependency
}

// certificate makes only the empty Secret. The request itself is among the run's effects.
func (h *host) certificate(call protocol.Certificate) error {
	installing := h.entry == protocol.EntryInstall || h.entry == protocol.EntryUpgrade
	if !installing || h.open != nil {
		return errors.New("a program may ask for a certificate only in its install or upgrade code, and outside any step")
	}
	secret, err := codec.Marshal(&k8s.Secret{
		Metadata: k8s.ObjectMeta{Name: call.Name, Annotations: map[string]string{protocol.KeepAnnotation: "true"}}, Type: "kubernetes.io/tls",
	})
	if err != nil {
		return err
	}
	return h.apply(secret)
}
