package plan

import (
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/permit"
	"kpkg.dev/kpkg/pkgformat"
)

// audit calls out whatever reaches past the sandbox.
func (m *Member) audit() {
	c, rec := m.Change, m.recorder
	if c.Target != nil {
		var had pkgformat.Manifest
		if c.Current != nil {
			had = c.Current.Manifest()
		}
		asks := strings.Join(permit.Added(had, c.Target.Manifest()), "; ")
		switch {
		case asks == "":
		case c.Current != nil:
			rec.Warn("asks for more than before: " + asks)
		default:
			rec.Warn("asks to " + asks)
		}
	}
	own := func(id object.ID) bool {
		return rec.found.byID[id] != nil || m.pass().Result().Objects.Has(id) || rec.applier.Installed().Has(id)
	}
	objects := slices.Concat(m.writtenInOrder(), m.installedAndUnseen())
	var powers []string
	for _, obj := range objects {
		powers = append(powers, approval.Powers(obj, own)...)
	}
	rec.found.approval.CalledOut.Insert(powers...)
	if m.sumsUpPowers() {
		powers = approval.Summary(objects, c.Namespace, own)
	}
	for _, text := range powers {
		rec.Warn(text)
	}
	for _, text := range rec.journal.Pending().Unapproved {
		rec.found.callOut(text)
	}
}

// sumsUpPowers reports whether the objects are a chart's or plain manifests, whose RBAC and webhooks are too many to read one by one.
func (m *Member) sumsUpPowers() bool {
	return m.Change.Serving().Declarative() || m.pass().Result().Chart != nil
}

// writtenInOrder returns every state that the plan writes, in the order of its objects.
func (m *Member) writtenInOrder() []*object.Object {
	found := m.recorder.found
	position := map[object.ID]int{}
	for i, shown := range found.objects {
		position[shown.ObjectID] = i
	}
	return slices.SortedStableFunc(slices.Values(found.written), func(a, b *object.Object) int {
		return position[object.IDOf(a)] - position[object.IDOf(b)]
	})
}

// installedAndUnseen returns the installed objects that the rest of an incomplete plan may still write.
func (m *Member) installedAndUnseen() []*object.Object {
	c := m.Change
	if !m.CutShort || c.Current == nil || c.Target == nil {
		return nil
	}
	objects, _ := object.DecodeStored(c.Current.Output.Objects) // a bad record is reported where its objects are used
	return slices.DeleteFunc(objects, func(obj *object.Object) bool { return m.recorder.found.byID[object.IDOf(obj)] != nil })
}
