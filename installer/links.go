package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/installer/object"
)

// maxLinksListed is how many broken links, and how many doubtful ones, a plan lists for one instance.
const maxLinksListed = 20

// PlainFacts describes, for a sketch, a recent cluster with nothing added to it.
func PlainFacts() protocol.Facts {
	return protocol.Facts{Version: "1.34.0", APIs: slices.Sorted(maps.Keys(object.StableKinds))}
}

// BrokenLinks checks the objects, with those of their providers to consult.
func (r *Rendering) BrokenLinks() []links.Finding {
	var objects []links.Object
	for _, obj := range slices.Concat(r.Waves...) {
		objects = append(objects, links.Object{Object: obj, Partial: r.Unforeseen != ""})
	}
	for _, obj := range r.Bound {
		objects = append(objects, links.Object{Object: obj, Context: true})
	}
	findings, _ := links.Check(objects, links.Outside{})
	return findings
}

// checkLinks looks for broken links in what each member that changes would consist of.
func checkLinks(ctx context.Context, members []*member) error {
	checked := func(m *member) bool { return !m.op.Removes() && m.planned.changes() }
	unforeseen := func(m *member) bool { return m.planned != nil && m.planned.unforeseenFrom != "" }
	first := slices.IndexFunc(members, checked)
	if first < 0 {
		return nil
	}
	var objects []links.Object
	owners := map[object.ID]*member{}
	for _, m := range members {
		like := links.Object{Context: !checked(m), Partial: unforeseen(m) || slices.ContainsFunc(m.providers, unforeseen)}
		for _, like.Object = range m.planned.outcome() {
			// The plan has already refused an object that two members make.
			if id := object.IDOf(like.Object); owners[id] == nil {
				owners[id], objects = m, append(objects, like)
			}
		}
	}
	findings, err := newLinkSurvey(members[first].planned).check(ctx, objects)
	if err != nil {
		return fmt.Errorf("checking links: %w", err)
	}
	byOwner := map[*member][]links.Finding{}
	for _, finding := range findings {
		byOwner[owners[finding.From.ID]] = append(byOwner[owners[finding.From.ID]], finding)
	}
	for m, findings := range byOwner {
		m.planned.judgeLinks(findings)
	}
	return nil
}

// outcome returns the instance's objects and its bindings', as they would be after the change, and the Jobs that it would run.
func (rec *recorder) outcome() []*object.Object {
	items := rec.result.made.items()
	for _, dependent := range slices.Sorted(maps.Keys(rec.bound)) {
		items = append(items, rec.bound[dependent].made.items()...)
	}
	var objects []*object.Object
	for _, it := range items {
		if change := rec.byID[it.ID()]; change != nil && change.after != nil {
			objects = append(objects, change.after)
		} else if !isJob(it.ID()) { // the Job of a finished step doesn't run again
			objects = append(objects, it.manifest)
		}
	}
	for _, change := range rec.objects {
		if change.Action == ActionRun && change.after != nil {
			objects = append(objects, change.after)
		}
	}
	return objects
}

// judgeLinks turns findings into the plan's problems and warnings.
func (rec *recorder) judgeLinks(findings []links.Finding) {
	// Only a change that goes forward is stopped: the way back must stay open.
	refuses := rec.target != nil && !rec.backward() && !rec.in.AllowBrokenLinks
	var broken, doubtful []string
	for _, finding := range findings {
		_, written := rec.overlay.get(finding.To.ID)
		switch {
		case isJob(finding.From.ID) && written && finding.To.Field == "":
			// A Job is done before what it uses is deleted.
		case finding.Severity == links.Error && refuses:
			broken = append(broken, finding.Message)
		default:
			doubtful = append(doubtful, finding.Message)
		}
	}
	for _, text := range firstLinks(doubtful) {
		rec.tell(newsWarning, text)
	}
	switch len(broken) {
	case 0:
	case 1:
		rec.refuse(fmt.Errorf("%s\nMend that link, or add --allow-broken-links", broken[0]))
	default:
		rec.refuse(fmt.Errorf("%d links are broken:\n- %s\nMend them, or add --allow-broken-links", len(broken), strings.Join(firstLinks(broken), "\n- ")))
	}
}

func firstLinks(texts []string) []string {
	if len(texts) <= maxLinksListed {
		return texts
	}
	return append(texts[:maxLinksListed:maxLinksListed], fmt.Sprintf("and %d more such links", len(texts)-maxLinksListed))
}
