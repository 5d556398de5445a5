package cluster

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

// namespaceSCC reads OpenShift's marks on a namespace. One that is missing, or that the user may not read, has none.
func namespaceSCC(ctx context.Context, reader Reader, name string) (protocol.NamespaceSCC, error) {
	namespace, err := reader.Get(ctx, object.Namespaces, "", name)
	if apierrors.IsForbidden(err) {
		return protocol.NamespaceSCC{}, nil
	}
	if err != nil || namespace == nil {
		return protocol.NamespaceSCC{}, err
	}
	return sccOf(namespace), nil
}

func sccOf(namespace *object.Object) protocol.NamespaceSCC {
	user := firstID(object.Annotation(namespace, "openshift.io/sa.scc.uid-range"))
	group := firstID(object.Annotation(namespace, "openshift.io/sa.scc.supplemental-groups"))
	runLevel := namespace.GetLabels()["openshift.io/run-level"]
	// OpenShift too takes the groups from the range of users if they have none of their own.
	return protocol.NamespaceSCC{UID: user, FSGroup: cmp.Or(group, user), Exempt: runLevel == "0" || runLevel == "1"}
}

// firstID returns the start of a list of ranges, each written START/SIZE or START-END. It is 0 for other text.
func firstID(ranges string) int64 {
	end := strings.IndexAny(ranges, "/-")
	if end < 0 {
		return 0
	}
	id, err := strconv.ParseInt(strings.TrimSpace(ranges[:end]), 10, 32)
	if err != nil {
		return 0
	}
	return id
}
