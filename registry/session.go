package registry

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"sync"

	"helm.sh/helm/v4/pkg/helmpath"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"kpkg.dev/kpkg/registry/transport"
)

// session is the connections, tokens and credentials that a client's requests share.
type session struct {
	http      *auth.Client
	transport *transport.Transport
	// credentialErrors maps a host to why its credentials couldn't be read.
	credentialErrors sync.Map
}

func newSession(caFiles []string) *session {
	store := sync.OnceValues(func() (*credentials.DynamicStore, error) {
		return credentials.NewStoreFromDocker(credentials.StoreOptions{})
	})
	s := &session{transport: transport.New(caFiles)}
	s.http = &auth.Client{
		Client: &http.Client{Transport: s.transport},
		Header: http.Header{"User-Agent": {"kpkg"}},
		Cache:  auth.NewCache(),
		Credential: func(ctx context.Context, host string) (auth.Credential, error) {
			var credential auth.Credential
			docker, err := store()
			if err == nil {
				credential, err = credentials.Credential(docker)(ctx, host)
			}
			if credential == auth.EmptyCredential {
				if fromHelm := helmCredential(ctx, host); fromHelm != auth.EmptyCredential {
					return fromHelm, nil
				}
			}
			if err != nil {
				// A public package needs none, so this counts only if access is refused.
				s.credentialErrors.Store(host, err)
				return auth.EmptyCredential, nil
			}
			return credential, nil
		},
	}
	return s
}

// helmCredential returns what `helm registry login` has stored for a host. It is empty if that can't be read.
func helmCredential(ctx context.Context, host string) auth.Credential {
	store, err := credentials.NewStore(cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json")), credentials.StoreOptions{})
	if err != nil {
		return auth.EmptyCredential
	}
	credential, _ := credentials.Credential(store)(ctx, host)
	return credential
}
