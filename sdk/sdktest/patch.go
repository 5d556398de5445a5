package sdktest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
)

// patch checks a patch and what it would lead to. The object stays as it is.
func (h *host) patch(call protocol.Patch) error {
	in := h.in
	if !slices.Contains([]protocol.PatchType{protocol.PatchMerge, protocol.PatchStrategic, protocol.PatchJSON}, call.Type) {
		return fmt.Errorf("the program gave the patch type %q; the types are merge, strategic and json", call.Type)
	}
	if in.generated.foundIn(textsOf(decode(call.Patch))...) {
		return errors.New("a patch can't hold a generated secret: apply the Secret instead")
	}
	id, err := h.read(call.Target)
	if isNotFound(err) && in.hasYAML {
		return nil
	}
	if err != nil {
		return err
	}
	if err := in.mayChange("patch", id); err != nil {
		return err
	}
	before := in.objects[id]
	before.applied = nil
	in.objects[id] = before

	document, owner := decode(before.data), before.meta.Annotations[ownerAnnotation]
	if before.scope != "" {
		owner = in.Namespace + "/" + in.Name
		document = mergePatch(document, map[string]any{"metadata": map[string]any{"annotations": map[string]any{ownerAnnotation: owner}}})
	}
	document, predicted := predictPatch(document, call)
	if !predicted {
		return nil
	}
	_, after, err := in.parse(in.encode(document))
	if err != nil {
		return fmt.Errorf("patching %s: %w", id, err)
	}
	if after.meta.Annotations[ownerAnnotation] != owner {
		return fmt.Errorf("the patch of %s is refused: it changes who owns it", id)
	}
	if before.isData && !after.isData {
		return fmt.Errorf("the patch of %s is refused: it takes off the mark that keeps it, and only --purge may delete data", id)
	}
	return h.vetWrite(id, before, after)
}

// predictPatch returns a document with all that a patch adds. A strategic patch is read as a merge patch, so its lists
// lack their former items. It fails for a JSON patch whose path is missing, as the server may have put defaults there.
func predictPatch(document any, call protocol.Patch) (patched any, ok bool) {
	if call.Type != protocol.PatchJSON {
		return mergePatch(document, decode(call.Patch)), true
	}
	var operations []struct {
		Op, Path, From string
		Value          json.RawMessage
	}
	if json.Unmarshal(call.Patch, &operations) != nil {
		return nil, false
	}
	for _, op := range operations {
		value := decode(op.Value)
		ok = true
		switch op.Op {
		case "test":
			continue
		case "copy":
			copied, _ := json.Marshal(document) // it was decoded from JSON
			_, value, ok = editAt(decode(copied), pointerTokens(op.From), "remove", nil)
		case "move":
			document, value, ok = editAt(document, pointerTokens(op.From), "remove", nil)
		}
		if ok {
			document, _, ok = editAt(document, pointerTokens(op.Path), op.Op, value)
		}
		if !ok {
			return nil, false
		}
	}
	return document, true
}

// mergePatch applies RFC 7386 in place, and passes over the directives of a strategic patch.
func mergePatch(document, patch any) any {
	changes, isObject := patch.(map[string]any)
	if !isObject {
		return patch
	}
	members, isObject := document.(map[string]any)
	if !isObject {
		members = map[string]any{}
	}
	for key, change := range changes {
		if change == nil {
			delete(members, key)
		} else if !strings.HasPrefix(key, "$") {
			members[key] = mergePatch(members[key], change)
		}
	}
	return members
}

func pointerTokens(pointer string) []string {
	tokens := strings.Split(pointer, "/")[1:]
	for i, token := range tokens {
		tokens[i] = strings.NewReplacer("~1", "/", "~0", "~").Replace(token)
	}
	return tokens
}

// editAt removes, replaces or else adds the value at a path, and returns the edited document and what was there.
func editAt(document any, path []string, op string, value any) (edited, former any, ok bool) {
	if len(path) == 0 {
		return value, document, true
	}
	key, isLast := path[0], len(path) == 1
	switch container := document.(type) {
	case map[string]any:
		former, ok = container[key]
		if isLast && op == "remove" {
			delete(container, key)
		} else {
			container[key], former, ok = editAt(former, path[1:], op, value)
		}
		return container, former, ok
	case []any:
		i, err := strconv.Atoi(key)
		if key == "-" {
			i, err = len(container), nil
		}
		switch {
		case err != nil || i < 0 || i > len(container):
		case isLast && op != "remove" && op != "replace":
			return slices.Insert(container, i, value), nil, true
		case i == len(container):
		case isLast && op == "remove":
			former = container[i]
			return slices.Delete(container, i, i+1), former, true
		default:
			container[i], former, ok = editAt(container[i], path[1:], op, value)
			return container, former, ok
		}
	}
	return nil, nil, false
}
