package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
)

// maxLinksListed is how many broken links, and how many doubtful ones, a plan lists for one instance.
const maxLinksListed = 20

// checkLinks looks for broken links in what each member that changes would consist of.
func checkLinks(ctx context.Context, p *Plan) error {
	checked := func(m *Member) bool { return !m.Change.Op.Removes() && m.changes() }
	first := slices.IndexFunc(p.Members, checked)
	if first < 0 {
		return nil
	}
	incomplete := func(c *txn.Change) bool { return p.Member(c.Key).recorder.timeline.unforeseen != "" }
	var objects []links.Object
	owners := map[object.ID]*Member{}
	for _, m := range p.Members {
		onlyContext := !checked(m)
		partial := incomplete(m.Change) || slices.ContainsFunc(p.Graph.Providers(m.Change), incomplete)
		for _, obj := range m.finalObjects() {
			// The plan has already refused an object that two members make.
			if id := object.IDOf(obj); owners[id] == nil {
				owners[id], objects = m, append(objects, links.Object{Object: obj, Context: onlyContext, Partial: partial})
			}
		}
	}
	rec := p.Members[first].recorder
	findings, err := p.overlay.CheckLinks(ctx, rec.live, rec.change.Selector(), objects)
	if err != nil {
		return fmt.Errorf("checking links: %w", err)
	}
	byOwner := map[*Member][]links.Finding{}
	for _, finding := range findings {
		byOwner[owners[finding.From.ID]] = append(byOwner[owners[finding.From.ID]], finding)
	}
	for m, findings := range byOwner {
		m.recorder.judgeLinks(findings)
	}
	if err := warnOfHostConflicts(ctx, objects, owners); err != nil {
		return fmt.Errorf("looking for routes with the same host: %w", err)
	}
	return nil
}

// warnOfHostConflicts compares the routes of each member that changes with the other members' and the cluster's.
func warnOfHostConflicts(ctx context.Context, objects []links.Object, owners map[object.ID]*Member) error {
	var planned []*object.Object
	var claimants []*Member
	for _, obj := range objects {
		if !links.ClaimsHosts(obj.Object) {
			continue
		}
		planned = append(planned, obj.Object)
		owner := owners[object.IDOf(obj.Object)]
		if !obj.Context && !slices.Contains(claimants, owner) {
			claimants = append(claimants, owner)
		}
	}
	if len(claimants) == 0 {
		return nil
	}
	rec := claimants[0].recorder // they share the overlay
	live, err := cluster.VisibleRoutes(ctx, rec.live, rec.List, planned)
	if err != nil {
		return err
	}
	live = slices.DeleteFunc(live, func(route *object.Object) bool { return owners[object.IDOf(route)] != nil })
	for _, m := range claimants {
		var own, others []*object.Object
		for _, route := range slices.Concat(planned, live) {
			if owners[object.IDOf(route)] == m {
				own = append(own, route)
			} else if !m.Change.Owns(route) {
				others = append(others, route)
			}
		}
		m.recorder.judgeLinks(links.HostConflicts(own, others))
	}
	return nil
}

// finalObjects returns the instance's objects and its bindings', as they would be after the change, and the Jobs that it would run.
func (m *Member) finalObjects() []*object.Object {
	found, items := m.recorder.found, m.pass().Result().Objects.Items()
	if m.forward != nil {
		items = append(items, m.forward.Server().Objects()...)
	}
	var objects []*object.Object
	for _, item := range items {
		if shown := found.byID[item.ID()]; shown != nil && shown.after != nil {
			objects = append(objects, shown.after)
		} else if !object.RunsOnce(item.Manifest) { // the Job of a finished step doesn't run again
			objects = append(objects, item.Manifest)
		}
	}
	for _, shown := range found.objects {
		if shown.Action == ssa.Run && shown.after != nil {
			objects = append(objects, shown.after)
		}
	}
	return objects
}

// judgeLinks turns findings into the plan's problems and warnings.
func (rec *recorder) judgeLinks(findings []links.Finding) {
	// Only a change that goes forward is stopped: the way back must stay open.
	refuses := rec.change.Target != nil && !rec.change.Backward() && !rec.options.AllowBrokenLinks
	// A chart's user can't mend it, and its hooks and operators make things that no plan sees.
	refuses = refuses && !rec.change.Target.Schema.IsChart()
	var broken, doubtful []string
	for _, finding := range findings {
		_, written := rec.overlay.Get(finding.To.ID)
		switch {
		case object.IsJob(finding.From.ID) && written && finding.To.Field == "":
			// A Job is done before what it uses is deleted.
		case finding.Severity == links.Error && refuses:
			broken = append(broken, finding.Message)
		default:
			doubtful = append(doubtful, finding.Message)
		}
	}
	for _, text := range firstLinks(doubtful) {
		rec.Warn(text)
	}
	switch len(broken) {
	case 0:
	case 1:
		rec.found.refuse(fmt.Errorf("%s\nMend that link, or add --allow-broken-links", broken[0]))
	default:
		rec.found.refuse(fmt.Errorf("%d links are broken:\n- %s\nMend them, or add --allow-broken-links", len(broken), strings.Join(firstLinks(broken), "\n- ")))
	}
}

func firstLinks(texts []string) []string {
	if len(texts) <= maxLinksListed {
		return texts
	}
	return append(texts[:maxLinksListed:maxLinksListed], fmt.Sprintf("and %d more such links", len(texts)-maxLinksListed))
}
