package patch

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"kpkg.dev/kpkg/installer/object"
)

func decodeOperations(body []byte) (jsonpatch.Patch, error) {
	operations, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, errors.New("a JSON patch is a list of operations, each with op (such as add, replace or remove), path and, to add or replace, value")
	}
	for _, operation := range operations {
		if pointer, _ := operation.Path(); pointer != "" && !strings.HasPrefix(pointer, "/") {
			return nil, fmt.Errorf("the path %q must have a slash before each field, as in /spec/replicas", pointer)
		}
	}
	return operations, nil
}

// operate applies a JSON patch. Like Kustomize, and unlike RFC 6902, it replaces a field that isn't set, and adds a first annotation.
func operate(body, data []byte) ([]byte, error) {
	operations, err := decodeOperations(body)
	if err != nil {
		return nil, err
	}
	for _, operation := range operations {
		pointer, _ := operation.Path()
		verb := operation.Kind()
		if _, err := strconv.Atoi(path.Base(pointer)); verb == "replace" && err != nil && pointer != "" && path.Base(pointer) != "-" {
			operation = maps.Clone(operation)
			operation["op"] = new(json.RawMessage(`"add"`))
		}
		options := jsonpatch.NewApplyOptions()
		options.EnsurePathExistsOnAdd = path.Dir(pointer) == "/metadata/annotations"
		data, err = jsonpatch.Patch{operation}.ApplyWithOptions(data, options)
		sets := verb == "add" || verb == "replace"
		switch {
		case errors.Is(err, jsonpatch.ErrMissing) && sets:
			return nil, fmt.Errorf("can't %s %s, as that path isn't there: add its parent first, and write a slash within a key as ~1", verb, pointer)
		case err != nil:
			return nil, err
		case verb == "copy" && len(data) > object.MaxCopiedBytes:
			return nil, fmt.Errorf("its copies take the object past the limit of %d MiB", object.MaxCopiedBytes>>20)
		}
	}
	return data, nil
}
