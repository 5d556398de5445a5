package planfile

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/state"
)

// New describes a plan that has no problems. It withholds the command's values that may be secret, and tells the redactor of them.
func New(p *reconcile.Plan, command Command, redactor *secret.Redactor) (*File, error) {
	if len(p.Routes) > 0 {
		route := p.Routes[0]
		return nil, fmt.Errorf("the plan can't be saved, as %s must pass through %s, and what follows can be planned only from there\n"+
			"Ask for that version, and save a plan for each hop", route.Name, route.Hops[0].To)
	}
	if slices.ContainsFunc(p.Members, func(m *plan.Member) bool { return m.Change.Backup != "" }) {
		return nil, errors.New("the plan of a restore can't be saved, as it needs a backup and its key\nReview it with --dry-run")
	}
	var id [4]byte
	_, _ = rand.Read(id[:]) // it never fails
	command.Flags = withholdSecrets(command.Flags, p.Plan, redactor)
	f := &File{Format: format, ID: hex.EncodeToString(id[:]), Saved: time.Now().UTC().Truncate(time.Second), Command: command, Salt: rand.Text()}
	f.TakeOvers = takeOversOf(p, redactor)
	for _, o := range p.LeftOut() {
		f.LeftOut = append(f.LeftOut, LeftOut{instanceOf(o.Key, o.Namespace), string(o.Result)})
	}
	for _, shown := range p.Changes {
		m := p.Member(shown.Key)
		change := describe(shown, m, redactor)
		change.Inputs, change.Content = f.seal(inputsOf(m)), f.seal(contentOf(m))
		f.Changes = append(f.Changes, change)
	}
	return f, nil
}

func takeOversOf(p *reconcile.Plan, redactor *secret.Redactor) (takeOvers []TakeOver) {
	for _, t := range p.TakeOvers {
		takeOver := TakeOver{Instance: Instance{Name: t.Name, Namespace: t.Namespace}}
		for _, setting := range slices.Concat(t.DroppedValues, t.ReplacedValues) {
			takeOver.Loses = append(takeOver.Loses, setting.Key)
		}
		takeOver.Loses = scrubAll(append(takeOver.Loses, t.DroppedPatches...), redactor)
		takeOvers = append(takeOvers, takeOver)
	}
	return takeOvers
}

// describe returns a change with no seals. Whatever a plan finds side by side is sorted.
func describe(shown *plan.Change, m *plan.Member, redactor *secret.Redactor) Change {
	c := m.Change
	change := Change{
		Instance: instanceOf(c.Key, c.Namespace), Operation: shown.Operation, Action: shown.Action, Package: shown.Package, From: shown.From, To: shown.To,
		Work: scrubAll(shown.Work, redactor), Unforeseen: scrub(cmp.Or(shown.Unforeseen, shown.DependsOn), redactor),
		Warnings: slices.Compact(slices.Sorted(slices.Values(scrubAll(slices.Concat(shown.Warnings, shown.CallOuts), redactor)))),
	}
	if c.Target != nil && !instance.IsLocal(c.Target.Release) {
		change.Source, change.Version = scrub(cmp.Or(c.Target.Origin.Reference, c.Target.Origin.Repository), redactor), c.Target.Version
	}
	if current := c.Record.Current(); current != nil && c.Op != state.OpBind {
		change.Revision = current.Number
	}
	if c.Record.Pending != nil {
		change.Unfinished = c.Record.Pending.Transaction
	}
	for _, o := range changedObjects(m) {
		described := Object{Action: o.Action, Kind: object.KindOf(o.ObjectID), Namespace: o.Namespace, Name: o.Name, varies: varies(m, o)}
		described.Fields = scrubAll(slices.Sorted(maps.Keys(overwritten(o))), redactor)
		if _, hunks, found := strings.Cut(o.Diff(), "\n@@"); found {
			described.Diff = markMaskedChanges(scrub("@@"+hunks, redactor))
		}
		change.Objects = append(change.Objects, described)
	}
	return change
}

// markMaskedChanges marks each added line of a diff that masking has made the same as one that it replaces.
func markMaskedChanges(diff string) string {
	lines := strings.Split(diff, "\n")
	var removed []string
	for i, line := range lines {
		switch {
		case strings.HasPrefix(line, "-"):
			removed = append(removed, line[1:])
		case !strings.HasPrefix(line, "+"):
			removed = nil
		case strings.Contains(line, secret.Mask) && slices.Contains(removed, line[1:]):
			lines[i] += " (changed)"
		}
	}
	return strings.Join(lines, "\n")
}

func changedObjects(m *plan.Member) []*plan.ObjectChange {
	objects := slices.DeleteFunc(slices.Clone(m.Objects), func(o *plan.ObjectChange) bool { return o.Action == ssa.Unchanged })
	slices.SortFunc(objects, func(a, b *plan.ObjectChange) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(object.KindOf(a.ObjectID), object.KindOf(b.ObjectID)), cmp.Compare(a.Name, b.Name))
	})
	return objects
}

// varies reports whether an object depends on a result, or may hold a random value or a time that a chart draws anew for each plan.
func varies(m *plan.Member, o *plan.ObjectChange) bool {
	return o.Provisional || m.Change.Secrets.HasNewDraws()
}

// overwritten maps the fields of a live object that change to their live values. A field that is new has nil.
func overwritten(o *plan.ObjectChange) map[string]any {
	before, after := o.States()
	fields := map[string]any{}
	if before != nil && after != nil && o.Action != ssa.Create && o.Action != ssa.Run && o.Action != ssa.Keep {
		addDifferences(fields, "", object.Content(before).Object, object.Content(after).Object)
	}
	delete(fields, "metadata.annotations."+object.DigestAnnotation)
	delete(fields, "metadata.annotations."+object.RunAnnotation)
	return fields
}

func addDifferences(fields map[string]any, path string, before, after any) {
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	oldList, _ := before.([]any)
	newList, _ := after.([]any)
	switch {
	case wasMap && isMap:
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(newMap)) {
			if _, inOld := oldMap[key]; !inOld || !reflect.DeepEqual(oldMap[key], newMap[key]) {
				addDifferences(fields, strings.TrimPrefix(path+"."+key, "."), oldMap[key], newMap[key])
			}
		}
	case len(oldList) > 0 && len(oldList) == len(newList):
		for i := range oldList {
			addDifferences(fields, fmt.Sprintf("%s[%d]", path, i), oldList[i], newList[i])
		}
	case !reflect.DeepEqual(before, after):
		fields[path] = before
	}
}
