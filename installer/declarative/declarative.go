// Package declarative has the programs of the packages that hold no code: a Helm chart, or plain manifests.
// Like any other program, they only ask the host for effects.
package declarative

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// Program is the [effects.Program] of a package whose runtime is declarative.
type Program struct{ Package *registry.Package }

// Run implements [effects.Program]. Installing and upgrading are its only entry points.
func (p Program) Run(ctx context.Context, start protocol.Start, host effects.Host) (protocol.Done, error) {
	content, err := p.Package.Program(ctx)
	if err != nil {
		return protocol.Done{}, err
	}
	var reply protocol.Reply
	if p.Package.Runtime == pkgformat.RuntimeChart {
		reply, err = host.Answer(ctx, protocol.Request{RenderChart: &protocol.RenderChart{Archive: content, Values: start.Config}})
	} else {
		// Only a package has a release number. What is installed as it is stays as it is.
		if p.Package.Release > 0 {
			content = bytes.ReplaceAll(content, []byte(pkgformat.NamespacePlaceholder), []byte(start.Namespace))
		}
		reply.Chart, err = readManifests(content)
	}
	if err == nil && reply.Error == nil {
		reply, err = host.Answer(ctx, protocol.Request{ApplyChart: reply.Chart})
	}
	if reply.Error != nil {
		return protocol.Done{Error: reply.Error.Message}, err
	}
	return protocol.Done{}, err
}

// readManifests sets apart the hooks, which are there if the manifests are the output of `helm template`.
func readManifests(content []byte) (*protocol.Chart, error) {
	var objects []json.RawMessage
	if err := pkgformat.CheckJSON(content); err != nil {
		return nil, fmt.Errorf("its manifests are too large: %w", err)
	}
	if err := json.Unmarshal(content, &objects); err != nil {
		return nil, fmt.Errorf("its manifests can't be read: %w", err)
	}
	chart := &protocol.Chart{}
	for _, encoded := range objects {
		obj, err := object.Decode(encoded) // the host reports a bad one
		if err == nil && bytes.Contains(encoded, []byte("null")) {
			object.DropNulls(obj.Object)
			encoded, _ = json.Marshal(obj.Object) // it was just decoded
		}
		if err == nil && object.IsHook(obj) {
			chart.Hooks = append(chart.Hooks, encoded)
		} else {
			chart.Objects = append(chart.Objects, encoded)
		}
	}
	return chart, nil
}
