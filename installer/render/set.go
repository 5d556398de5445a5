package render

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
)

// Member is one of several instances that are rendered or checked together.
type Member struct {
	Request
	// Hidden holds the texts of its secrets, which no message may show.
	Hidden []string
	// UnknownKeys and UnknownFields are the settings, and the fields of patches, whose secret values aren't at hand.
	UnknownKeys   []string
	UnknownFields []PatchField
}

// PatchField is a field of one of a request's patches, by its index.
type PatchField struct {
	Patch int
	Field patch.Field
}

// PlainSet is [Renderer.Plain] for members that are listed after their providers. A member's waves come after theirs.
// The errors, nil for a sound member, are in the order of the members.
func (r Renderer) PlainSet(ctx context.Context, members []*Member) ([]*object.Object, []error) {
	all, errs := []*object.Object{}, make([]error, len(members))
	ends, makers := map[*Request]int{}, map[object.ID]*Member{}
	for i, m := range members {
		if len(m.UnknownKeys)+len(m.UnknownFields) > 0 {
			errs[i] = fmt.Errorf("%s can't be rendered without its secrets\nGive each in a variable or a file, or use `kpkg sync`", m.Name)
			continue
		}
		r.Report.Redactor.Add(m.Hidden...)
		firstWave := 0
		for _, provider := range m.Providers {
			firstWave = max(firstWave, ends[provider])
		}
		objects, waves, err := r.plain(ctx, m.Request, firstWave)
		for _, obj := range objects {
			id := object.IDOf(obj)
			if other := makers[id]; other != nil && other != m && id.Name != "" && err == nil {
				err = fmt.Errorf("%s makes %s, and so does %s: only one of them can have it", m.Name, id, other.Name)
			}
			makers[id] = m
		}
		all, ends[&m.Request], errs[i] = append(all, objects...), firstWave+waves, r.Report.Redactor.Error(err)
	}
	return all, errs
}

// Checked is what [Renderer.CheckSet] finds of one member.
type Checked struct {
	Objects  int
	Findings []links.Finding
	// Unforeseen, if set, is what the part that wasn't checked depends on.
	Unforeseen string
	// Err is why it can't be installed. Doubt is a failure that a secret's stand-in may have caused.
	Err, Doubt error
}

// CheckSet sketches the members, and follows the links among all their objects. It puts stand-ins for unknown secrets into the members.
func (r Renderer) CheckSet(ctx context.Context, members []*Member) []Checked {
	checked, sketches := make([]Checked, len(members)), make([]*Rendering, len(members))
	var own, bound []links.Object
	for i, m := range members {
		r.Report.Redactor.Add(m.Hidden...)
		sketches[i] = r.sketchMember(ctx, m, &checked[i])
	}
	// What a member that wasn't sketched to its end would have made may be what another's link leads to.
	incomplete := map[string]bool{}
	for i, m := range members {
		incomplete[m.Namespace] = incomplete[m.Namespace] || sketches[i] == nil
	}
	for i, sketch := range sketches {
		if sketch == nil {
			continue
		}
		for _, obj := range slices.Concat(sketch.Waves...) {
			own = append(own, links.Object{Object: obj, Owner: i, Partial: sketch.Unforeseen != "" || incomplete[members[i].Namespace]})
			checked[i].Objects++
		}
		for _, obj := range sketch.Bound {
			bound = append(bound, links.Object{Object: obj, Owner: i, Context: true})
		}
	}
	findings, _ := links.Check(append(own, bound...), links.Outside{})
	for _, finding := range findings {
		owner := finding.From.Owner
		clash := finding.From.ID == finding.To.ID && finding.To.Owner != owner && finding.To.Field == "metadata.name"
		if clash {
			finding.Message = fmt.Sprintf("%s is also made by %s, and only one instance can have it", finding.From.ID, members[finding.To.Owner].Name)
		} else if sketches[owner].isChart {
			finding.Severity = links.Warning
		}
		finding.Message = r.Report.Redactor.Text(finding.Message)
		checked[owner].Findings = append(checked[owner].Findings, finding)
	}
	return checked
}

// sketchMember returns nil if the member can't be sketched, and says why in checked.
func (r Renderer) sketchMember(ctx context.Context, m *Member, checked *Checked) *Rendering {
	fits, err := m.standIn()
	if err != nil || !fits {
		checked.Err = r.Report.Redactor.Error(err)
		if err == nil {
			checked.Unforeseen = "the value of " + strings.Join(m.UnknownKeys, ", ")
		}
		return nil
	}
	m.Sketch = true
	sketch, err := r.Render(ctx, m.Request)
	_, programFailed := errors.AsType[*effects.ProgramError](err)
	switch {
	case programFailed && len(m.UnknownKeys) > 0:
		checked.Doubt = fmt.Errorf("with a stand-in for %s: %w", strings.Join(m.UnknownKeys, ", "), err)
	case err != nil:
		checked.Err = err
	default:
		checked.Unforeseen = sketch.Unforeseen
	}
	return sketch
}

// standIns has a value of each type, as a secret's variable would give it. The text is base64 too.
var standIns = []string{"StandInForASecretThatIsNotAtHand", "1", "true", "{}", "[]"}

// standIn gives each unknown secret a value of its type. It reports whether those pass the schema; the error is for all else in the values.
func (m *Member) standIn() (fits bool, err error) {
	for _, unknown := range m.UnknownFields {
		value := json.RawMessage(`"` + standIns[0] + `"`)
		if unknown.Field.IsNumber() {
			value = json.RawMessage("1")
		}
		m.Overrides.Patches[unknown.Patch], err = patch.WithValues(m.Overrides.Patches[unknown.Patch], map[string]json.RawMessage{unknown.Field.Pointer: value})
		if err != nil {
			return false, err
		}
	}
	if len(m.UnknownKeys) == 0 {
		return true, nil
	}
	schema, err := pkgvalues.ParseSchema(m.Package.Schema)
	if err != nil {
		return false, err
	}
	values, err := schema.Edit(nil, m.Overrides.Values)
	for i := 0; err == nil && i < len(m.UnknownKeys); i++ {
		var edit pkgvalues.Edit
		edit, values, err = standInFor(schema, values, m.UnknownKeys[i])
		m.Overrides.Values = append(m.Overrides.Values, edit)
	}
	if err != nil || schema.IsChart() {
		return err == nil, err
	}
	if _, err = schema.Resolve(values); err == nil {
		return true, nil
	}
	// Each line is one problem, and starts with its setting.
	problems := slices.DeleteFunc(strings.Split(err.Error(), "\n"), func(problem string) bool {
		return slices.ContainsFunc(m.UnknownKeys, func(key string) bool {
			rest, named := strings.CutPrefix(problem, key)
			return named && strings.IndexAny(rest, " :.[") == 0
		})
	})
	if len(problems) == 0 {
		return false, nil
	}
	return false, errors.New(strings.Join(problems, "\n"))
}

// standInFor returns the first stand-in that a setting takes, and the values with it.
func standInFor(schema *pkgvalues.Schema, values json.RawMessage, key string) (edit pkgvalues.Edit, edited json.RawMessage, err error) {
	for _, text := range standIns {
		edit, err = pkgvalues.SetSecret(key, []byte(text))
		if err == nil {
			edited, err = schema.Edit(values, []pkgvalues.Edit{edit})
		}
		if err == nil {
			break
		}
	}
	return edit, edited, err
}
