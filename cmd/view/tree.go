package view

import (
	"maps"
	"slices"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
)

// TreeNode is a package as `info --tree -o` prints it.
type TreeNode struct {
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

// Tree draws the package that is called root, and all that it depends on.
func Tree(out *terminal.Screen, root string, nodes []TreeNode) {
	byName := map[string]TreeNode{}
	for _, node := range nodes {
		byName[node.Name] = node
	}
	out.Line(terminal.Bold(root), " ", byName[root].Version)
	terminal.ShowBranches(out, dependencyBranches(byName, root, map[string]bool{}), "")
}

// NodeOf converts one of the resolver's choices.
func NodeOf(choice resolver.Choice) TreeNode {
	release := choice.Release
	node := TreeNode{Name: release.Name, Version: release.Version, Release: release.Release, Scope: release.Scope}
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
func dependencyBranches(nodes map[string]TreeNode, name string, shown map[string]bool) []terminal.Branch {
	shown[name] = true
	var branches []terminal.Branch
	for _, edge := range nodes[name].Dependencies {
		node, why := nodes[edge.Package], "requires "
		if edge.Recommended {
			why = "recommends "
		}
		b := terminal.Branch{Name: node.Name, Detail: node.Version, Remark: why + needText(edge.Name, edge.Range)}
		if shown[node.Name] {
			b.Remark += "; see above"
		} else {
			b.Branches = dependencyBranches(nodes, node.Name, shown)
		}
		branches = append(branches, b)
	}
	return branches
}
