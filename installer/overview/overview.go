// Package overview finds the health and the images of many instances at once. It lists each kind of object once, and so
// its requests don't grow with the instances. What it says holds no secret: it quotes no log and no controller's message.
package overview

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Health is an instance's condition in a word.
type Health string

// The conditions.
const (
	// Healthy says that every object was seen, and is ready.
	Healthy Health = "healthy"
	// Unknown says that nothing was seen to be wrong, but that not all was seen.
	Unknown Health = "unknown"
	// Progressing is for pods that are starting, and Jobs that run.
	Progressing Health = "progressing"
	Unhealthy   Health = "unhealthy"
)

func (h Health) gravity() int {
	return slices.Index([]Health{Healthy, Unknown, Progressing, Unhealthy}, h)
}

// Cause is one reason that an instance is not healthy.
type Cause struct {
	Health Health `json:"health"`
	// Object is zero if the cause is not one object's.
	Object object.ID `json:"object,omitzero"`
	Reason string    `json:"reason"`
}

// Instance is an instance as it is now.
type Instance struct {
	Summary state.Summary
	// Record is nil if it couldn't be read.
	Record *state.Record
	// Health is that of the first of Causes, which is the gravest.
	Health Health
	Causes []Cause
	Images []ImageUse
	// ImagesIncomplete, unless empty, says why it may have more images.
	ImagesIncomplete string
}

// Overview is the instances of a namespace, or of all.
type Overview struct {
	Instances []Instance
	// OtherImages are those of the pods and workloads there that can't be traced to an instance.
	OtherImages []ImageUse
}

// subject is an instance while it is being looked at.
type subject struct {
	Instance
	members []member
	// namespaces are those in which its pods may be.
	namespaces []string
}

// member is an object that a record names.
type member struct {
	id object.ID
	// manifest is nil for one that only an unfinished change has written, and that therefore need not exist.
	manifest json.RawMessage
}

// hasStatus reports whether the object's health is more than its being there. A CRD's isn't worth the megabytes of its schema.
func (m member) hasStatus() bool {
	if object.KindOf(m.id) == object.KindCRD {
		return false
	}
	return object.HasReadiness(m.id) || bytes.Contains(m.manifest, []byte(protocol.WaitAnnotation))
}

// Read looks at the instances that were listed for a namespace, or for all if it is empty. It leaves out those that were removed.
// What can't be read is no error, and makes the instances that it concerns [Unknown].
func Read(ctx context.Context, reader cluster.Reader, namespace string, listings []state.Listing) (Overview, error) {
	var subjects []*subject
	for _, listing := range listings {
		if listing.Summary.Status != state.StatusRemoved {
			subjects = append(subjects, newSubject(listing))
		}
	}
	live, err := takeSnapshot(ctx, reader, namespace, subjects)
	if err != nil {
		return Overview{}, err
	}
	made, others := live.trace(subjects)
	result := Overview{OtherImages: imageUses(slices.DeleteFunc(others, func(w workload) bool { return namespace != "" && w.root.Namespace != namespace }))}
	now := time.Now()
	for _, s := range subjects {
		s.judge(live, made[s], now)
		s.findImages(live, made[s])
		result.Instances = append(result.Instances, s.Instance)
	}
	return result, nil
}

// Of is [Read] for one instance. One that was removed has no health.
func Of(ctx context.Context, reader cluster.Reader, listing state.Listing) (Instance, error) {
	if listing.Summary.Status == state.StatusRemoved || listing.Record == nil {
		s := newSubject(listing)
		if listing.Record == nil {
			s.Health = Unknown
		}
		return s.Instance, nil
	}
	result, err := Read(ctx, reader, listing.Summary.Namespace, []state.Listing{listing})
	if err != nil {
		return Instance{}, err
	}
	return result.Instances[0], nil
}

func newSubject(listing state.Listing) *subject {
	s := &subject{Instance: Instance{Summary: listing.Summary, Record: listing.Record}}
	ids, err := object.DecodeIDs(listing.Objects)
	if why := whyUnread(listing, err); why != "" {
		s.Causes, s.ImagesIncomplete = []Cause{{Health: Unknown, Reason: why}}, why
		return s
	}
	s.namespaces = []string{s.Summary.Namespace}
	named := map[object.ID]bool{}
	add := func(id object.ID, manifest json.RawMessage) {
		if named[id] || object.IsKpkgState(id) {
			return
		}
		named[id], s.members = true, append(s.members, member{id, manifest})
		if id.Namespace != "" && object.MayMakePods(id) && !slices.Contains(s.namespaces, id.Namespace) {
			s.namespaces = append(s.namespaces, id.Namespace)
		}
	}
	for i, id := range ids {
		add(id, listing.Objects[i])
	}
	if pending := listing.Record.Pending; pending != nil {
		for _, id := range pending.Touched {
			add(id, nil)
		}
	}
	return s
}

// whyUnread is empty if the instance's objects are known.
func whyUnread(listing state.Listing, decodeErr error) string {
	fault, _ := errors.AsType[*state.UnreadableError](listing.Fault)
	switch {
	case fault != nil && fault.Newer:
		return "its record is from a newer kpkg"
	case fault != nil && fault.Moved:
		return "its record is a copy from another namespace"
	case cmp.Or(listing.Fault, decodeErr) != nil:
		return "its record is damaged"
	case listing.Record == nil:
		return "you may read only its summary"
	}
	return ""
}

// tieOf returns a live object's tie to the instance.
func (s *subject) tieOf(n *node, recorded bool) object.Tie {
	return object.Scope{Key: s.Summary.Key(), Namespace: s.Summary.Namespace}.TieOf(n.meta, recorded)
}

// isOperated reports whether an operator may have made pods for the instance.
func (s *subject) isOperated() bool {
	return slices.ContainsFunc(s.members, func(m member) bool { return object.IsOperated(m.id) })
}
