package protocol

// The annotations by which a package or a user tells kpkg how to treat one object.
const (
	// IgnoreFieldsAnnotation lists fields that kpkg sets only when it creates the object, such as
	// ".spec.replicas, .webhooks[*].failurePolicy".
	IgnoreFieldsAnnotation = "kpkg.dev/ignore-fields"
	// WaitAnnotation says when the object is ready, as `kubectl wait --for` would: "condition=TYPE[=STATUS]"
	// or "jsonpath={PATH}[=VALUE]". With "none" it isn't waited for.
	WaitAnnotation = "kpkg.dev/wait"
	// EndsHelmReleaseAnnotation, set to "true" on any of an instance's objects, has an adoption take away
	// Helm's record though some of the release's objects are left. `helm uninstall` would delete the adopted ones too.
	EndsHelmReleaseAnnotation = "kpkg.dev/ends-helm-release"
	// SidecarsAnnotation lists, with commas, those containers of a Job that need not end for its work to be done.
	SidecarsAnnotation = "kpkg.dev/sidecars"
	// MigrateStorageAnnotation, set to "true" on a CRD, has kpkg rewrite the objects that may be stored in another
	// version than its storage version. The CRD may then drop such a version.
	MigrateStorageAnnotation = "kpkg.dev/migrate-storage"
)
