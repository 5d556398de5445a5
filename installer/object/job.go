package object

// JobTTLPath leads to the seconds after which the cluster deletes a Job that has finished.
var JobTTLPath = []string{"spec", "ttlSecondsAfterFinished"}

// IsJob reports whether an object is a batch/v1 Job.
func IsJob(id ID) bool { return KindOf(id) == KindJob }

// JobTTL returns a Job's time to live. It is nil for a Job with none, and for any other object.
func JobTTL(obj *Object) *int64 {
	if !Is(obj, KindJob) {
		return nil
	}
	return Field[*int64](obj, JobTTLPath...)
}

// Expired reports whether a manifest is of a Job with a time to live, and its live object is nil or being deleted.
func Expired(manifest, live *Object) bool {
	gone := live == nil || live.GetDeletionTimestamp() != nil
	return gone && JobTTL(manifest) != nil
}
