// Package plan is the backend that records, and the checks on what it has recorded. It can send the cluster nothing but reads and dry runs.
package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/hop"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/overlay"
	"kpkg.dev/kpkg/installer/sharing"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// Plan is what a transaction would do. Making it has written nothing.
type Plan struct {
	// Changes is empty if there is nothing to do.
	Changes []*Change `json:"changes"`
	// Namespaces lists the namespaces that would be created.
	Namespaces []string `json:"namespaces,omitempty"`
	// Notices are remarks on the request as a whole.
	Notices []string `json:"notices,omitempty"`
	// Routes, if there are any, says that this is one hop of several. The command plans again once it has committed.
	Routes []hop.Route `json:"routes,omitempty"`
	// Problems lists the reasons that the plan can't be executed.
	Problems []string `json:"problems,omitempty"`

	// ID is that of the transaction.
	ID string `json:"-"`
	// Members holds every instance that was looked at, whether or not it changes.
	Members []*Member      `json:"-"`
	Graph   *txn.Graph     `json:"-"`
	Sharing sharing.Change `json:"-"`
	// Assumptions, if set, are what must still hold once the locks are taken.
	Assumptions *installed.Assumptions `json:"-"`

	// ProblemsOf holds the problems again, by the instances that have them.
	ProblemsOf map[state.Key][]string `json:"-"`

	overlay *overlay.Overlay
}

// Refuse adds a problem that one instance has.
func (p *Plan) Refuse(key state.Key, problem string) {
	p.Problems, p.ProblemsOf = append(p.Problems, problem), collect.With(p.ProblemsOf, key, append(p.ProblemsOf[key], problem))
}

// Member returns an instance's part in the plan, or nil.
func (p *Plan) Member(key state.Key) *Member {
	if i := slices.IndexFunc(p.Members, func(m *Member) bool { return m.Change.Key == key }); i >= 0 {
		return p.Members[i]
	}
	return nil
}

// Changing returns the members that executing the plan would change.
func (p *Plan) Changing() []*Member {
	return slices.DeleteFunc(slices.Clone(p.Members), func(m *Member) bool { return !m.Changes })
}

// Ends reports whether the plan deletes a use's object or the origin of that, or sends a route through something else.
func (p *Plan) Ends(use installed.Use) bool {
	if origin, written := p.overlay.Get(use.Origin); written && origin == nil {
		return true
	}
	obj, written := p.overlay.Get(use.Object)
	return written && !use.HoldsFor(obj)
}

// Change is one instance's part in a plan.
type Change struct {
	Key       state.Key       `json:"-"`
	Name      string          `json:"name"`
	Namespace string          `json:"namespace"`
	Operation state.Operation `json:"operation"`
	Action    string          `json:"action,omitempty"`
	Package   string          `json:"package"`
	From      string          `json:"from,omitempty"`
	To        string          `json:"to,omitempty"`
	Origin    string          `json:"origin,omitempty"`
	// Signer is the fingerprint of the key that signed the package. Unsigned marks one from elsewhere that has none.
	Signer   string `json:"signer,omitempty"`
	Unsigned bool   `json:"unsigned,omitempty"`
	// NeededBy names the instances in the plan that depend on this one.
	NeededBy []string     `json:"neededBy,omitempty"`
	Reason   state.Reason `json:"reason,omitempty"`
	// Resumes says that an earlier run of this change was cut short, or failed.
	Resumes bool            `json:"resumes,omitempty"`
	Objects []*ObjectChange `json:"objects"`
	// Work lists the steps, Jobs, commands and requests, in order.
	Work     []string `json:"work,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Lookups lists what a chart has read from the cluster.
	Lookups []string `json:"lookups,omitempty"`
	// CallOuts holds, for a chart or manifests, each power that the warnings only sum up.
	CallOuts []string `json:"callOuts,omitempty"`
	// Unvalidated lists the reasons that the server couldn't check some objects.
	Unvalidated []string `json:"unvalidated,omitempty"`
	// Unforeseen, if set, is what the rest of the change depends on.
	Unforeseen string `json:"unforeseen,omitempty"`
	// DependsOn, if set, is what the content of the provisional objects depends on.
	DependsOn string `json:"dependsOn,omitempty"`
	// Ambiguous says that the plan has looked at another instance of the same name.
	Ambiguous bool `json:"-"`
}

// Label is how messages name the instance: as NAMESPACE/NAME where the name alone is ambiguous.
func (c *Change) Label() string {
	if c.Ambiguous {
		return c.Key.String()
	}
	return c.Name
}

// Err returns the plan's problems as one error, or nil.
func (p *Plan) Err() error {
	switch len(p.Problems) {
	case 0:
		return nil
	case 1:
		return errors.New(p.Problems[0] + "\nNothing was changed")
	}
	const most = 20
	text := fmt.Sprintf("the plan has %d problems, so nothing was changed:", len(p.Problems))
	listed := p.Problems[:min(most, len(p.Problems))]
	for i, problem := range listed {
		// Advice that the next problem repeats is given once, after the last.
		first, advice, _ := strings.Cut(problem, "\n")
		if i+1 < len(listed) && advice != "" && strings.HasSuffix(listed[i+1], "\n"+advice) {
			problem = first
		}
		text += "\n- " + strings.ReplaceAll(problem, "\n", "\n  ")
	}
	return errors.New(text)
}
