package cmd

import (
	"context"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// treeNode is a package as `info --tree -o` prints it.
type treeNode struct {
	Name         string          `json:"name"`
	Version      string          `json:"version"`
	Release      int             `json:"release"`
	Scope        pkgformat.Scope `json:"scope"`
	Dependencies []treeEdge      `json:"dependencies,omitempty"`
}

// treeEdge is a requirement or a recommendation, and the package that meets it.
type treeEdge struct {
	Name        string `json:"name"`
	Range       string `json:"range"`
	Recommended bool   `json:"recommended,omitempty"`
	Package     string `json:"package"`
}

// printTree resolves a package against an empty cluster. As data, it lists each package once, dependencies first.
func (a *app) printTree(ctx context.Context, arg string, allowNative []string, output format) error {
	builds, _, err := a.candidates(ctx, arg, allowNative)
	if err != nil {
		return err
	}
	root := builds[0].Name
	solution, err := installer.SolveEmpty(ctx, a.packages(), installer.Options{}, installer.Wanted{Text: arg, Candidates: repoindex.Manifests(builds)})
	if err != nil {
		return err
	}
	for _, note := range solution.Skipped {
		a.err.line(note)
	}
	var nodes []treeNode
	for _, choice := range solution.Choices {
		nodes = append(nodes, nodeOf(choice))
	}
	if output != "" {
		return emit(a.out, output, nodes)
	}
	showTree(a.out, root, nodes)
	return nil
}

// showTree draws the package that is called root, and all that it depends on.
func showTree(out *screen, root string, nodes []treeNode) {
	byName := map[string]treeNode{}
	for _, node := range nodes {
		byName[node.Name] = node
	}
	out.line(bold(root), " ", byName[root].Version)
	showBranches(out, dependencyBranches(byName, root, map[string]bool{}), "")
}

func nodeOf(choice resolver.Choice) treeNode {
	release := choice.Release
	node := treeNode{Name: release.Name, Version: release.Version, Release: release.Release, Scope: release.Scope}
	for _, name := range slices.Sorted(maps.Keys(choice.Uses)) {
		versions, required := release.Requires[name]
		if !required {
			versions = release.Recommends[name]
		}
		node.Dependencies = append(node.Dependencies, treeEdge{name, versions, !required, choice.Uses[name].Name})
	}
	return node
}

// dependencyBranches gives what a package depends on, and each package's own branches only once.
func dependencyBranches(nodes map[string]treeNode, name string, shown map[string]bool) []branch {
	shown[name] = true
	var branches []branch
	for _, edge := range nodes[name].Dependencies {
		node, why := nodes[edge.Package], "requires "
		if edge.Recommended {
			why = "recommends "
		}
		b := branch{name: node.Name, detail: node.Version, remark: why + needText(edge.Name, edge.Range)}
		if shown[node.Name] {
			b.remark += "; see above"
		} else {
			b.branches = dependencyBranches(nodes, node.Name, shown)
		}
		branches = append(branches, b)
	}
	return branches
}
