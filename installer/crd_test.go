package installer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
)

// crdServer notes the applies of CRDs.
type crdServer struct {
	cluster.Client
	wantsDescriptions bool
	applies           []string
}

func (c *crdServer) Apply(ctx context.Context, resource object.Resource, obj *object.Object, options cluster.WriteOptions) (*object.Object, error) {
	described := strings.Contains(fmt.Sprint(obj.Object), "A widget")
	c.applies = append(c.applies, map[bool]string{true: "try ", false: "write "}[options.DryRun]+map[bool]string{true: "whole", false: "brief"}[described])
	if c.wantsDescriptions && !described {
		return nil, apierrors.NewBadRequest("describe every field")
	}
	return c.Client.Apply(ctx, resource, obj, options)
}

func TestANewCRDIsSentWholeOnlyOnce(t *testing.T) {
	for name, test := range map[string]struct {
		preview, wantsDescriptions bool
		want                       []string
	}{
		"an install":         {want: []string{"try brief", "write whole"}},
		"a preview":          {preview: true, want: []string{"try whole"}},
		"a demanding policy": {wantsDescriptions: true, want: []string{"try brief", "try whole", "write whole"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, m := newSite(t), metadata("operator", "1.0.0")
			m.Scope, m.Permissions.Write = pkgformat.ScopeCluster, []string{object.KindCRD}
			ref := protocol.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: "widgets.example.com"}
			s.Catalog.Add(m, scripted(func(p *script) {
				p.apply(manifest(ref.APIVersion, ref.Kind, ref.Name, `"spec":{"group":"example.com","names":{"kind":"Widget","plural":"widgets"},
					"versions":[{"name":"v1","served":true,"schema":{"openAPIV3Schema":{"description":"A widget"}}}]}`))
				if read := p.ask(protocol.Request{Get: &ref}).Object; !strings.Contains(string(read), "A widget") {
					t.Errorf("the program reads %s", read)
				}
			}))
			config := s.Config(installer.Options{Preview: test.preview})
			server := &crdServer{Client: config.Cluster, wantsDescriptions: test.wantsDescriptions}
			config.Cluster = server
			in := installer.New(t.Context(), config)
			p, err := in.Install(t.Context(), installertest.Place, []choose.InstallRequest{installertest.Request("", "operator", "")}, nil)
			must(t, err)
			must(t, p.Err())
			if !test.preview {
				_, err = in.Execute(t.Context(), p)
				must(t, err)
			}
			if !slices.Equal(server.applies, test.want) {
				t.Errorf("got %q, want %q", server.applies, test.want)
			}
		})
	}
}
