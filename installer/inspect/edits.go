package inspect

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/message"
)

// maxShownValue is the length past which a field's value is cut.
const maxShownValue = 200

// findEdits fills in a drift with the fields that others have changed, and with any reason that they can't be restored.
// It returns the fields that differ, and are left to others.
func (s *subject) findEdits(ctx context.Context, d *Drift, peers []object.Item) (left []LeftField) {
	inst := s.inst
	desired := inst.Desired(d.item, d.live)
	applier := inst.NewApplier(inst.Current, ssa.Policy{}, s.kinds, s.in.Store.Redactor, nil)
	d.Change = DriftEdited
	edits, others := applier.Compare(ctx, ssa.Write{Target: d.item.Target, Desired: desired, Live: d.live, Peers: peers})
	for _, field := range others {
		left = append(left, LeftField{d.ObjectID, s.in.Store.Redactor.Text(field.Path), field.By})
	}
	for _, edit := range edits {
		if slices.Contains(edit.By, inst.PatchManager()) {
			continue
		}
		for _, part := range edit.Parts() {
			d.Fields = append(d.Fields, s.in.describeEdit(part, object.Is(desired, object.KindSecret)))
		}
	}
	digest := object.Annotation(d.live, object.DigestAnnotation)
	switch {
	case object.Marked(d.live) && !inst.Owns(d.live):
		d.Obstacle = "it now belongs to the instance " + object.Annotation(d.live, object.OwnerAnnotation)
	case object.Is(desired, object.KindCRD) && digest != "" && digest != object.Annotation(desired, object.DigestAnnotation):
		d.Obstacle = "it is from a later revision, and kpkg never downgrades a CRD"
	case inst.Current.Declarative() && object.Is(desired, object.KindSecret) && ssa.HasEditedData(d.live, inst.Scope) && d.touches(".data"):
		d.Obstacle = "nothing else has its new value. To keep that, put it in the package or its values; to lose it, run `kpkg reinstall " + inst.Key.Name + " --force-conflicts`"
	case object.Is(desired, object.KindClaim) && d.touches(".spec"):
		d.Obstacle = "a claim can't be changed back; make the instance's settings agree with it"
	}
	return left
}

// touches reports whether any of the edited fields is at or below a path.
func (d *Drift) touches(path string) bool {
	return slices.ContainsFunc(d.Fields, func(f FieldDrift) bool { return strings.HasPrefix(f.Path, path) })
}

// findBlockingPods adds to a drift the pods that must go for its repair to roll out. A repair that doesn't wait deletes none.
func (s *subject) findBlockingPods(ctx context.Context, d *Drift) error {
	if !d.touches(".spec.template") || s.in.Options.NoWait {
		return nil
	}
	pods, err := cluster.BlockingPods(ctx, s.kinds, d.live, true)
	for _, pod := range pods {
		d.BlockingPods, d.pods = append(d.BlockingPods, pod.Name), append(d.pods, pod.UID)
	}
	return err
}

func (in Inspector) describeEdit(edit ssa.Difference, ofSecret bool) FieldDrift {
	recorded, hidden := in.shown(edit.Want)
	if ofSecret && strings.HasPrefix(edit.Path, ".data") {
		recorded, hidden = secret.Mask, true
	}
	var live string
	switch {
	case edit.Have == nil:
	case hidden:
		live = secret.Mask // what has replaced a secret is likely to be one
	default:
		live, _ = in.shown(edit.Have)
	}
	field := FieldDrift{Path: in.Store.Redactor.Text(edit.Path), By: edit.By}
	field.Recorded, field.Live = excerpts(recorded, live)
	return field
}

// shown returns a JSON value as text, and whether it held a secret.
func (in Inspector) shown(value any) (text string, hidden bool) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err.Error(), false
	}
	plain := strings.TrimSpace(out.String())
	if whole, ok := value.(string); ok && whole != "" && in.Store.Redactor.Text(whole) == secret.Mask {
		return secret.Mask, true
	}
	text = in.Store.Redactor.Text(plain)
	return text, text != plain
}

// excerpts shortens two values, and keeps the place where they first differ.
func excerpts(recorded, live string) (string, string) {
	a, b := []rune(recorded), []rune(live)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if from := same - maxShownValue/4; from > 0 && max(len(a), len(b)) > maxShownValue {
		recorded, live = "…"+string(a[from:]), "…"+string(b[from:])
	}
	return message.Shorten(recorded, maxShownValue), message.Shorten(live, maxShownValue)
}
