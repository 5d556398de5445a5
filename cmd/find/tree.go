package find

import (
	"context"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer/choose"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// printTree resolves a package against an empty cluster. As data, it lists each package once, dependencies first.
func printTree(ctx context.Context, a *cli.App, arg string, allowNative []string, output format.Output) error {
	builds, _, err := a.Candidates(ctx, arg, allowNative)
	if err != nil {
		return err
	}
	root := builds[0].Name
	solution, err := choose.NewSource(ctx, a.Packages()).SolveEmpty(choose.Options{}, choose.Wanted{Text: arg, Candidates: repoindex.Manifests(builds)})
	if err != nil {
		return err
	}
	for _, note := range solution.Skipped {
		a.Err.Line(note)
	}
	var nodes []view.TreeNode
	for _, choice := range solution.Choices {
		nodes = append(nodes, view.NodeOf(choice))
	}
	if output != "" {
		return format.Emit(a.Out, output, nodes)
	}
	view.Tree(a.Out, root, nodes)
	return nil
}
