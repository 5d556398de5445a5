package ssa

import "kpkg.dev/kpkg/installer/object"

// DecideItem is [Decider.Decide], with the rules for a Job, which is work and not a thing to keep in being.
func (d Decider) DecideItem(item object.Item, w Write) Action {
	action := d.Decide(w.Desired, w.Live)
	if !object.IsJob(item.ID()) {
		return action
	}
	expired := object.Expired(w.Desired, w.Live)
	switch {
	case expired && item.HasRun:
		return Unchanged
	case expired && action == Foreign && d.Policy.Adopt && !object.Marked(w.Live):
		return Recreate // it was there to adopt a moment ago
	case action != Unchanged && action != Update:
		return action
	case sameManifest(w.Desired, w.Live) && object.HealthOf(w.Live).Failed && !d.IsInstalled(item):
		return Recreate // an earlier attempt at this change has left it
	}
	return action
}
