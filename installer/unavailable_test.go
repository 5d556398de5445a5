package installer_test

import (
	"context"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/installertest"
)

// downAPI answers a read of Services that doesn't wait as the server does for an aggregated API that is down.
type downAPI struct{ *installertest.Cluster }

func (d downAPI) Get(ctx context.Context, resource object.Resource, namespace, name string) (*object.Object, error) {
	if resource.Kind == "Service" && cluster.IsImpatient(ctx) {
		return nil, apierrors.NewServiceUnavailable("no endpoints")
	}
	return d.Cluster.Get(ctx, resource, namespace, name)
}

func (d downAPI) List(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	if query.Resource.Kind == "Service" && cluster.IsImpatient(ctx) {
		return nil, apierrors.NewServiceUnavailable("no endpoints")
	}
	return d.Cluster.List(ctx, query)
}

func TestAProgramCanHandleAnAPIThatIsDown(t *testing.T) {
	for name, request := range map[string]protocol.Request{
		"get":  {Get: &protocol.Ref{APIVersion: "v1", Kind: "Service", Name: "a"}},
		"list": {List: &protocol.List{APIVersion: "v1", Kind: "Service"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Catalog.Add(metadata("app", "1.0.0"), scripted(func(p *script) {
				if fault := p.ask(request).Error; fault != nil && fault.Code == protocol.CodeFailed {
					p.done.Error = "the program explains: " + fault.Message
				}
			}))
			config := s.Config(s.options)
			config.Cluster = downAPI{s.Cluster}
			_, err := s.requesting("app=app")(installer.New(t.Context(), config))
			wantError(t, err, "the program explains", "unavailable", "no endpoints")
		})
	}
}
