// Package pull syncs a source on an interval, and keeps in the cluster which of its commits is applied. It is not for import.
package pull

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/source"
)

const (
	statusFormat = 1
	// maxFailures bounds the failed commits that are remembered.
	maxFailures = 5
	// A status must fit in a ConfigMap, with 2,000 instances that have all failed.
	maxReasonBytes, maxAllReasonsBytes = 4 << 10, 256 << 10
)

// Status is what is known of one source on one cluster.
type Status struct {
	Format int `json:"format"`
	// ID is the same for every address of one file with its overlays, whatever the reference.
	ID       string   `json:"id"`
	Source   string   `json:"source"`
	Overlays []string `json:"overlays,omitempty"`
	// Namespace is where the status is kept.
	Namespace string `json:"namespace"`
	// Agent is set if one pulls the source.
	Agent *Agent `json:"agent,omitempty"`
	// Checked is when the source was last asked, and Unreachable why it couldn't be fetched then.
	Checked     time.Time `json:"checked"`
	Unreachable string    `json:"unreachable,omitempty"`
	// Applied is the last commit that the cluster was brought to as a whole.
	Applied *Commit `json:"applied,omitempty"`
	// Applying is a commit whose sync has begun, and hasn't ended.
	Applying *Commit `json:"applying,omitempty"`
	// Planned is a commit that differs from the cluster, and that an agent may only plan.
	Planned *Commit `json:"planned,omitempty"`
	// Failed lists the commits that have failed since one was applied, the newest first.
	Failed    []Failure  `json:"failed,omitempty"`
	Instances []Instance `json:"instances,omitempty"`
}

// Agent says how a source is pulled.
type Agent struct {
	IntervalSeconds int  `json:"intervalSeconds"`
	PlanOnly        bool `json:"planOnly,omitempty"`
}

// Commit is a revision of a source: a commit, or an artifact's digest.
type Commit struct {
	Revision string `json:"revision"`
	Subject  string `json:"subject,omitempty"`
	// Since is when it came into its state.
	Since time.Time `json:"since"`
}

// Failure is a commit that couldn't be applied, wholly or in part.
type Failure struct {
	Commit
	Reason   string `json:"reason"`
	Attempts int    `json:"attempts"`
	// Retry is when the agent tries again. It is zero if none does.
	Retry time.Time `json:"retry,omitzero"`
}

// Instance is how one instance has fared.
type Instance struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Revision is the last that the instance was brought to. It is empty if there is none.
	Revision string `json:"revision,omitempty"`
	// Failure says why the latest isn't applied to it. Differs says that a plan would change it.
	Failure string `json:"failure,omitempty"`
	Differs bool   `json:"differs,omitempty"`
}

// Attempt is how one sync of a revision has ended.
type Attempt struct {
	Revision, Subject string
	// Instances need no Revision.
	Instances []Instance
	// Failure is empty if all went well. It holds no secret.
	Failure string
	// Partial says that only some of the file's entries were asked for.
	Partial bool
}

func (a Attempt) commit(now time.Time) *Commit { return &Commit{a.Revision, a.Subject, now} }

func (a Attempt) differs() bool {
	return slices.ContainsFunc(a.Instances, func(i Instance) bool { return i.Differs })
}

// NewStatus returns the status of a source of which nothing is known yet.
func NewStatus(address source.Address, overlays []string, namespace string) Status {
	identity := strings.Join(append([]string{source.RepositoryName(address.URL), address.File()}, overlays...), "\n")
	address.Revision = ""
	return Status{
		Format: statusFormat, ID: fmt.Sprintf("%.5x", sha256.Sum256([]byte(identity))),
		Source: address.String(), Overlays: overlays, Namespace: namespace,
	}
}

// Note takes in how a sync has ended.
func (s *Status) Note(attempt Attempt, now time.Time) {
	s.Checked, s.Unreachable, s.Applying = now, "", nil
	s.noteInstances(attempt)
	switch {
	case attempt.Failure != "":
		s.Planned = nil
		s.noteFailure(attempt, now)
	case attempt.Partial:
	case attempt.differs():
		s.Planned, s.Failed = keepSince(s.Planned, attempt.commit(now)), nil
	default:
		s.Applied, s.Planned, s.Failed = keepSince(s.Applied, attempt.commit(now)), nil, nil
	}
}

func keepSince(known, latest *Commit) *Commit {
	if known != nil && known.Revision == latest.Revision {
		return known
	}
	return latest
}

func (s *Status) noteFailure(attempt Attempt, now time.Time) {
	failure := Failure{Commit: *attempt.commit(now), Reason: message.Shorten(attempt.Failure, maxReasonBytes), Attempts: 1}
	others := make([]Failure, 0, maxFailures)
	for _, earlier := range s.Failed {
		earlier.Retry = time.Time{}
		if earlier.Revision == attempt.Revision {
			failure.Since, failure.Attempts = earlier.Since, earlier.Attempts+1
		} else if len(others) < maxFailures-1 {
			others = append(others, earlier)
		}
	}
	s.Failed = append([]Failure{failure}, others...)
}

// noteInstances forgets an instance only after a sync that has seen the whole file.
func (s *Status) noteInstances(attempt Attempt) {
	type key struct{ namespace, name string }
	earlier := map[key]Instance{}
	for _, instance := range s.Instances {
		earlier[key{instance.Namespace, instance.Name}] = instance
	}
	var instances []Instance
	room := maxAllReasonsBytes
	for _, instance := range attempt.Instances {
		k := key{instance.Namespace, instance.Name}
		instance.Revision = attempt.Revision
		if instance.Failure != "" || instance.Differs {
			instance.Revision = earlier[k].Revision
		}
		instance.Failure = message.Shorten(instance.Failure, min(maxReasonBytes, max(room, 60)))
		instances, room = append(instances, instance), room-len(instance.Failure)
		delete(earlier, k)
	}
	for _, instance := range s.Instances {
		if _, unseen := earlier[key{instance.Namespace, instance.Name}]; unseen && (attempt.Partial || attempt.Failure != "") {
			instances = append(instances, instance)
		}
	}
	s.Instances = instances
}

// Instance returns how an instance has fared, if the source keeps it.
func (s *Status) Instance(namespace, name string) (Instance, bool) {
	i := slices.IndexFunc(s.Instances, func(i Instance) bool { return i.Namespace == namespace && i.Name == name })
	if i < 0 {
		return Instance{}, false
	}
	return s.Instances[i], true
}

// Keeps reports whether the source has an instance.
func (s *Status) Keeps(namespace, name string) bool {
	_, found := s.Instance(namespace, name)
	return found
}

// Touches reports whether the source, or one of its instances, is in a namespace.
func (s *Status) Touches(namespace string) bool {
	return s.Namespace == namespace || slices.ContainsFunc(s.Instances, func(i Instance) bool { return i.Namespace == namespace })
}

// Overdue reports whether the agent has missed several turns, and so is probably not running.
func (s *Status) Overdue(now time.Time) bool {
	const slack = 10 * time.Minute // outlasts a fetch that hangs
	return s.Agent != nil && now.Sub(s.Checked) > 3*time.Duration(s.Agent.IntervalSeconds)*time.Second+slack
}
