package sdk

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/codec"
)

// Chart is a rendered Helm chart. Change it with [Edit] and [Chart.Remove], or through its fields, which hold each object as JSON.
type Chart protocol.Chart

// ChartValues is a setting that lets users give any value to the program's chart. Tag it with the chart's name, as in chart:"app":
// the package can then adopt a Helm release of that chart, whose values kpkg puts in the setting.
type ChartValues map[string]json.RawMessage

// RenderChart has kpkg render the Helm chart at a path of files: a folder, or a .tgz. Embed a folder
// with `//go:embed all:chart`, or Go leaves out its _helpers.tpl. Each of the values is nil, or anything that marshals to a JSON object.
// They are merged as Helm merges values files, with the last winning.
//
// The release has the instance's name. What the templates draw at random is kept. A program may render one chart, outside any step.
func (c *Context) RenderChart(files fs.FS, path string, values ...any) (*Chart, error) {
	call := protocol.RenderChart{Files: map[string][]byte{}}
	err := fs.WalkDir(files, path, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		if name == path {
			call.Archive = data
		} else {
			call.Files[strings.TrimPrefix(name, path+"/")] = data
		}
		return err
	})
	if err == nil {
		call.Values, err = mergeValues(values)
	}
	if err != nil {
		return nil, fmt.Errorf("read the chart %s: %w", path, err)
	}
	reply, err := c.call(protocol.Request{RenderChart: &call})
	if err == nil && reply.Chart == nil {
		err = errors.New("kpkg sent no chart")
	}
	return (*Chart)(reply.Chart), err
}

func mergeValues(layers []any) (merged json.RawMessage, err error) {
	for _, layer := range layers {
		encoded, err := codec.Marshal(layer)
		if err == nil && string(encoded) != "null" {
			merged, err = overlay(merged, encoded)
		}
		if err != nil {
			return nil, err
		}
	}
	return merged, nil
}

// overlay merges two JSON objects, at every depth. Any other value replaces what is under it.
func overlay(under, over json.RawMessage) (_ json.RawMessage, err error) {
	if !bytes.HasPrefix(under, []byte("{")) || !bytes.HasPrefix(over, []byte("{")) {
		return over, nil
	}
	var merged, members ChartValues
	if err := errors.Join(codec.Unmarshal(under, &merged), codec.Unmarshal(over, &members)); err != nil {
		return nil, err
	}
	for key, value := range members {
		merged[key], err = overlay(merged[key], value)
		if err != nil {
			return nil, err
		}
	}
	return codec.Marshal(merged)
}

// ApplyChart makes a chart's objects part of the instance, between its hooks, and doesn't wait until they are ready.
// The hooks run only if the chart or its values have changed. Those for a rollback, a removal or a test are kept for then.
func (c *Context) ApplyChart(chart *Chart) error {
	return c.send(protocol.Request{ApplyChart: (*protocol.Chart)(chart)})
}

// Edit changes a chart's object or hook of a name, whose kind and API version are those of the type. The error is [ErrNotFound] if there is none.
func Edit[T any, P interface {
	*T
	TypeMeta() (apiVersion, kind string)
}](chart *Chart, name string, edit func(P)) error {
	object := P(new(T))
	apiVersion, kind := object.TypeMeta()
	for _, list := range [][]json.RawMessage{chart.Objects, chart.Hooks} {
		i := slices.IndexFunc(list, isNamed(kind, name))
		if i < 0 {
			continue
		}
		if found := headOf(list[i]).APIVersion; found != apiVersion {
			return fmt.Errorf("the chart's %s/%s is of %s, and the type that is to edit it of %s", kind, name, found, apiVersion)
		}
		err := codec.Unmarshal(list[i], object)
		if err == nil {
			edit(object)
			list[i], err = codec.Marshal(object)
		}
		return err
	}
	return fmt.Errorf("the chart's %s/%s: %w", kind, name, ErrNotFound)
}

// Remove leaves out an object or a hook, if the chart has it.
func (chart *Chart) Remove(kind, name string) {
	for _, list := range []*[]json.RawMessage{&chart.CRDs, &chart.Objects, &chart.Hooks} {
		*list = slices.DeleteFunc(*list, isNamed(kind, name))
	}
}

type objectHead struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
}

// headOf is zero for a bad object, which kpkg reports when it is applied.
func headOf(encoded json.RawMessage) (head objectHead) {
	_ = codec.Unmarshal(encoded, &head)
	return head
}

func isNamed(kind, name string) func(json.RawMessage) bool {
	return func(encoded json.RawMessage) bool {
		head := headOf(encoded)
		return head.Kind == kind && head.Metadata.Name == name
	}
}
