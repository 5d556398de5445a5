package installed

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

// MissingNamespace says that a namespace doesn't exist, with a near miss. It is empty if the namespace does, if
// the user may not know, or for all namespaces. It makes no request if one of the listed instances is in the namespace.
func MissingNamespace(ctx context.Context, reader cluster.Reader, namespace string, listed []state.Summary) string {
	if namespace == "" || slices.ContainsFunc(listed, func(s state.Summary) bool { return s.Key().Namespace == namespace }) {
		return ""
	}
	if live, err := reader.Get(ctx, object.Namespaces, "", namespace); err != nil || live != nil {
		return ""
	}
	all, _ := reader.ListMetadata(ctx, cluster.Query{Resource: object.Namespaces}) // a user who may not list them gets no near miss
	var names []string
	for _, other := range all {
		names = append(names, other.Name)
	}
	text := "namespace " + namespace + " doesn't exist"
	if near := message.Suggest(namespace, names); near != "" {
		text += "; did you mean " + near + "?"
	}
	return text
}
