package ssa

import (
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
)

// DecideItem is [Decider.Decide], with the rules for a Job, which is work and not a thing to keep in being.
func (d Decider) DecideItem(item object.Item, w Write) Action {
	action := d.Decide(w.Desired, w.Live)
	if !object.IsJob(item.ID()) {
		return action
	}
	gone := w.Live == nil || w.Live.GetDeletionTimestamp() != nil
	expired := object.Expired(w.Desired, w.Live)
	switch {
	case gone && item.HasRun:
		return Unchanged
	case expired && action == Foreign && d.Policy.Adopt && !object.Marked(w.Live):
		return Recreate // it was there to adopt a moment ago
	case action != Unchanged && action != Update:
		return action
	case SameManifest(w.Desired, w.Live) && health.OfJob(w.Live).Failed && !d.IsInstalled(item):
		return Recreate // an earlier attempt at this change has left it
	case SameManifest(w.Desired, w.Live) && object.Annotation(w.Live, health.EndedAnnotation) != "":
		return Unchanged // it was suspended to stop its sidecars
	case item.HasRun && !SameManifest(w.Desired, w.Live) && health.OfJob(w.Live).Ready:
		return Unchanged // a change that was taken back has left its own Job under the name
	}
	return action
}
