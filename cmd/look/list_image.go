package look

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/overview"
	"kpkg.dev/kpkg/internal/message"
)

// maxNamed is how many things a remark on the answer names. It counts the rest.
const maxNamed = 10

// listByImage answers who runs an image, and says in which ways the answer may fall short.
func listByImage(ctx context.Context, a *cli.App, scope cli.ScopeFlags, text string, output format.Output) error {
	pattern, err := overview.ParsePattern(text)
	if err != nil {
		return cli.UsageError{Cause: err}
	}
	t, err := a.Connect(ctx, installer.Options{})
	if err != nil {
		return err
	}
	seen, err := observe(ctx, a, t, scope)
	if err != nil {
		return err
	}
	instances := []view.Listed{}
	var unseen, undecided []string
	for _, instance := range seen.Instances {
		l := view.Observed(instance)
		l.Matches = selectImages(instance.Images, pattern.Matches)
		if len(l.Matches) > 0 {
			instances = append(instances, l)
		}
		undecided = append(undecided, describeUses(selectImages(instance.Images, pattern.Undecided))...)
		if l.ImagesIncomplete != "" {
			unseen = append(unseen, l.Namespace+"/"+l.Name+": "+l.ImagesIncomplete)
		}
	}
	switch {
	case output != "":
		err = format.Emit(a.Out, output, instances)
	case len(instances) > 0:
		view.Matches(a.Out, instances)
	case len(unseen) == 0:
		a.Err.Line("No instance", inScope(t, scope), " has an image that matches ", text, ".")
	}
	if others := describeUses(selectImages(seen.OtherImages, pattern.Matches)); len(others) > 0 {
		a.Err.Warn("these match too, and can't be traced to an installed instance:", someOf(others))
	}
	if len(undecided) > 0 {
		a.Err.Warn("these may be the same image, as the cluster doesn't say which digest goes with which tag:", someOf(undecided))
	}
	if err == nil && len(unseen) > 0 {
		return fmt.Errorf("the answer may be incomplete, as not all images of %s could be seen:%s", message.Count(len(unseen), "instance"), someOf(unseen))
	}
	return err
}

func selectImages(uses []overview.ImageUse, wanted func(overview.ImageUse) bool) []overview.ImageUse {
	return slices.DeleteFunc(slices.Clone(uses), func(use overview.ImageUse) bool { return !wanted(use) })
}

func describeUses(uses []overview.ImageUse) []string {
	lines := make([]string, len(uses))
	for i, use := range uses {
		lines[i] = fmt.Sprintf("%s in %s: %s", use.Object, use.Object.Namespace, use.Image)
	}
	return lines
}

// someOf returns indented lines, each after a line break.
func someOf(lines []string) string {
	if more := len(lines) - maxNamed; more > 0 {
		lines = append(lines[:maxNamed:maxNamed], fmt.Sprintf("and %d more", more))
	}
	return "\n  " + strings.Join(lines, "\n  ")
}
