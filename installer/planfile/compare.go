package planfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

// Differences has a sentence for each way in which a new plan of the same command is not the saved one. Given holds its flags, with all values.
// What earlier runs have done is expected to be missing, and so is what a sync has settled.
func (f *File) Differences(p *reconcile.Plan, given []Flag, progress *Progress, redactor *secret.Redactor) (found []string) {
	withholdSecrets(given, p.Plan, redactor) // the new plan must be redacted as the saved one was
	note := func(name string, differences ...string) {
		for _, difference := range differences {
			found = append(found, name+": "+difference)
		}
	}
	for _, route := range p.Routes {
		note(route.Name, "it would have to pass through "+route.Hops[0].To)
	}
	for _, shown := range p.Changes {
		m := p.Member(shown.Key)
		now := describe(shown, m, redactor)
		i := slices.IndexFunc(f.Changes, func(c Change) bool { return c.Key() == shown.Key })
		if i < 0 {
			note(shown.Label(), "it would change ("+now.summary()+"), which the saved plan doesn't show")
		} else {
			note(shown.Label(), f.compare(f.Changes[i], now, m, progress)...)
		}
	}
	leftOut := map[state.Key]bool{}
	for _, o := range p.LeftOut() {
		leftOut[o.Key] = true
		wasLeftOut := slices.ContainsFunc(f.LeftOut, func(l LeftOut) bool { return l.Key() == o.Key })
		if !wasLeftOut && !progress.ranNow {
			note(o.Name, "it can't be synced now: "+o.Reason)
		}
	}
	for _, saved := range f.Changes {
		_, done := progress.Done[saved.Key()]
		isPlanned := slices.ContainsFunc(p.Changes, func(c *plan.Change) bool { return c.Key == saved.Key() })
		if !isPlanned && !done && !leftOut[saved.Key()] && !progress.ranNow {
			note(saved.Name, "the saved change ("+saved.summary()+") is no longer called for")
		}
	}
	for _, now := range takeOversOf(p, redactor) {
		if !slices.ContainsFunc(f.TakeOvers, func(saved TakeOver) bool {
			return saved.Instance == now.Instance && len(lacking(saved.Loses, now.Loses)) == 0
		}) {
			note(now.Name, "it would be taken over, or lose values, as the saved plan doesn't show")
		}
	}
	return found
}

func (c Change) summary() string {
	text := strings.TrimSpace(string(c.Operation) + " " + c.Action)
	if c.From != "" && c.To != "" && c.From != c.To {
		text += " from " + c.From + " to"
	}
	return strings.TrimSpace(text + " " + cmp.Or(c.To, c.From))
}

func (f *File) compare(saved, now Change, m *plan.Member, progress *Progress) []string {
	key, record := m.Change.Key, m.Change.Record
	if _, done := progress.Done[key]; done && now.Operation == state.OpBind {
		return compareRest(saved, now, false) // it still serves a dependent that is not done
	}
	switch {
	case saved.summary() != now.summary() || saved.Package != now.Package || saved.Namespace != now.Namespace:
		return []string{fmt.Sprintf("the saved change is %s of %s, and it would now be %s of %s", saved.summary(), saved.Package, now.summary(), now.Package)}
	case saved.Source != now.Source:
		return []string{fmt.Sprintf("its package came from %s, and would now come from %s", cmp.Or(saved.Source, "a path"), cmp.Or(now.Source, "a path"))}
	case saved.Revision != now.Revision:
		return []string{fmt.Sprintf("it was at revision %d, and is now at %d", saved.Revision, now.Revision)}
	case now.Unfinished != saved.Unfinished && now.Unfinished != "" && !f.isPending(record):
		return []string{"another run has left it with the unfinished transaction " + now.Unfinished}
	}
	var found []string
	if saved.Inputs != f.seal(inputsOf(m)) {
		found = append(found, "its package, or one of its values, files, patches or secrets, is not the one that was planned")
	}
	// A provider's part shrinks with the dependents that have failed, and what couldn't be foreseen may be known by now.
	resumed := progress.tried[key] || (saved.Unfinished != "" && saved.Unfinished == now.Unfinished)
	followsOthers := progress.Begun() && (saved.Unforeseen != "" || m.Change.Binds())
	if resumed || followsOthers {
		return append(found, compareRest(saved, now, record.Pending != nil)...)
	}
	found = append(found, compareWhole(saved, now)...)
	if len(found) == 0 && saved.Content != f.seal(contentOf(m)) {
		found = append(found, "what it would write, overwrite or delete is not what was planned: a live object or its record has changed")
	}
	return found
}

// compareWhole is for a change that no run has come to.
func compareWhole(saved, now Change) (found []string) {
	found = slices.Concat(sentences("it would also ", lacking(saved.Work, now.Work)), sentences("it would no longer ", lacking(now.Work, saved.Work)),
		sentences("there is a new warning: ", lacking(saved.Warnings, now.Warnings)))
	if saved.Unforeseen == "" && now.Unforeseen != "" {
		found = append(found, "the rest would now depend on "+now.Unforeseen)
	}
	for _, o := range now.Objects {
		i := slices.IndexFunc(saved.Objects, o.is)
		if i < 0 {
			found = append(found, unshown(o))
		} else if difference := cmp.Or(compareAction(saved.Objects[i], o), compareFields(saved.Objects[i], o), compareLines(saved.Objects[i], o)); difference != "" {
			found = append(found, difference)
		}
	}
	for _, o := range saved.Objects {
		if !slices.ContainsFunc(now.Objects, o.is) {
			found = append(found, fmt.Sprintf("it would no longer %s %s", o.Action, o))
		}
	}
	return found
}

// compareRest is for a change that a run has done part of, or has changed the ground for. It may do less than was saved, and more only where that said so.
// HalfDone says that its objects may be in any state that the run has passed through.
func compareRest(saved, now Change, halfDone bool) (found []string) {
	found = sentences("there is a new warning: ", lacking(saved.Warnings, now.Warnings))
	for _, o := range now.Objects {
		i := slices.IndexFunc(saved.Objects, o.is)
		switch {
		case o.Action == ssa.Keep, i < 0 && saved.Unforeseen != "" && o.Action != ssa.Adopt:
		case i < 0:
			found = append(found, unshown(o))
		case goesFurther(saved.Objects[i].Action, o.Action):
			found = append(found, compareAction(saved.Objects[i], o))
		case o.Action == ssa.Update && saved.Objects[i].Action == ssa.Update && !o.varies && !halfDone:
			if difference := compareFields(saved.Objects[i], o); difference != "" {
				found = append(found, difference)
			}
		}
	}
	return found
}

// goesFurther reports whether an action would take or destroy an object that the saved one neither does, nor could have made.
func goesFurther(saved, now ssa.Action) bool {
	made := saved == ssa.Create || saved == ssa.Recreate || saved == ssa.Run || saved == ssa.Temporary
	destroys := now == ssa.Delete || now == ssa.Recreate
	return now != saved && (now == ssa.Adopt || (destroys && !made))
}

func unshown(o Object) string {
	text := fmt.Sprintf("it would %s %s", o.Action, o)
	if len(o.Fields) > 0 {
		text += " (" + message.Shorten(strings.Join(o.Fields, ", "), 120) + ")"
	}
	return text + ", which the saved plan doesn't show"
}

func compareAction(saved, now Object) string {
	if saved.Action == now.Action {
		return ""
	}
	return fmt.Sprintf("it would %s %s, where the saved plan has %q", now.Action, now, saved.Action)
}

func compareFields(saved, now Object) string {
	more := lacking(saved.Fields, now.Fields)
	if len(more) == 0 {
		return ""
	}
	return fmt.Sprintf("it would also change %s of %s", message.Shorten(strings.Join(more, ", "), 120), now)
}

// compareLines names a line that a reviewer has not seen. The seal alone would not prove that the diff in the file is true.
func compareLines(saved, now Object) string {
	seen := map[string]bool{}
	var masked []string
	for line := range strings.Lines(saved.Diff) {
		seen[line] = true
		if start, _, hides := strings.Cut(line, secret.Mask); hides {
			masked = append(masked, strings.TrimRight(start, `'"`))
		}
	}
	for line := range strings.Lines(now.Diff) {
		// Only a preview reads earlier revisions, so it may know more secrets: a removed line is not quoted, and a masked one stands for any.
		isKnown := seen[line] || slices.ContainsFunc(masked, func(start string) bool { return strings.HasPrefix(line, start) })
		switch {
		case isKnown:
		case line[0] == '+' && !now.varies:
			return fmt.Sprintf("%s would get `%s`, which the saved plan doesn't show", now, message.Shorten(strings.TrimSpace(line[1:]), 80))
		case line[0] == '-' && !now.varies && !strings.Contains(line, secret.Mask) && len(now.Fields) > 0:
			return fmt.Sprintf("%s has been edited since, in %s", now, message.Shorten(strings.Join(now.Fields, " or "), 120))
		}
	}
	return ""
}

// lacking returns those of some texts that are not among the known ones.
func lacking(known, texts []string) []string {
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return slices.Contains(known, text) })
}

func sentences(start string, rests []string) []string {
	for i, rest := range rests {
		rests[i] = start + rest
	}
	return rests
}
