package effects

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/internal/message"
)

// followHelm has an adoption go on from the Helm release of the instance's name, if that is of this chart.
func (h *host) followHelm(ctx context.Context, request rendering.Request) error {
	c := h.chart
	begun := len(h.journal.Pending().Adopted) > 0
	if !h.runner.Adopt && !begun || h.inst.Current != nil || c.offline {
		return nil
	}
	info, err := request.Files.Info()
	if err != nil {
		return fmt.Errorf("the chart is not valid: %w", err)
	}
	release, err := h.inst.HelmRelease(ctx, h.runner.Cluster)
	if err != nil || release == nil || release.Chart.Name != info.Name {
		return err
	}
	if !h.runner.Adopt {
		return fmt.Errorf("it has begun to take over the Helm release %s, whose values it needs\nTo go on, run the command with --adopt; or give the objects back, with `kpkg history undo`", release.Name)
	}
	if err := h.release.CheckFollowsHelm(release, info, request.Values, h.backend.Warn); err != nil {
		return err
	}
	c.view.TakesOver, h.made.TakesOver = release, release.Release
	c.FollowHelm(release, info.Version, request.Values)
	return nil
}

// helmsObjects returns those of the Helm release that is being taken over, if there is one and its manifest can be read.
func (c *chartRun) helmsObjects() []json.RawMessage {
	if c.view.TakesOver == nil {
		return nil
	}
	objects, _ := c.view.TakesOver.Objects() // the plan warns of that when Helm's record is to go
	return objects
}

// checkTakeOver refuses to overwrite a password that was changed by hand, and warns of data that the same chart and values render otherwise.
func (h *host) checkTakeOver(ctx context.Context, helms []json.RawMessage, result rendering.Result) error {
	if len(helms) == 0 {
		return nil
	}
	live, err := h.earlierObjects(ctx, result)
	if err != nil {
		return err
	}
	changes := rendering.Compare(helms, live, result.Objects, h.inst.Namespace)
	if len(changes.Overwritten) > 0 && !h.runner.ForceConflicts {
		return fmt.Errorf("%s has been changed since Helm wrote it, and the chart would overwrite that\nGive the present value in the chart's values; or, to lose it, add --force-conflicts", changes.Overwritten[0])
	}
	if other := changes.RenderedOtherwise; len(other) > 0 && h.chart.SameInput {
		h.backend.Warn(fmt.Sprintf("renders %s otherwise than Helm did, such as %s; --dry-run shows how. %s", message.Count(len(other), "key"), other[0], integersAdvice))
	}
	return nil
}

const integersAdvice = "Helm's record doesn't say which numbers were integers: repeat any that you gave it with --set"

// explainTakeOver adds advice to a template's complaint about a float.
func (c *chartRun) explainTakeOver(err error) error {
	if c.view.TakesOver == nil || !strings.Contains(err.Error(), "float64") {
		return err
	}
	return fmt.Errorf("%w\n%s", err, integersAdvice)
}
