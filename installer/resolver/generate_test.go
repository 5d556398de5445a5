package resolver

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

var (
	someVersions = []string{"1.0.0", "1.1.0", "1.2.0-rc.1", "1.2.0", "2.0.0"}
	someRanges   = []string{"*", "*", "*", "*", "^1", ">=1.1", ">=1.1", "<1.2.0", "^2", "1.0.0", ">=1.2.0-rc.1", "1.0.0 || 2.0.0"}
)

func shuffled[T any](random *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// generator writes a scenario that is small enough for the oracle.
type generator struct {
	*rand.Rand
	lines    []string
	packages []string
	versions map[string][]string
}

func (g *generator) chance(percent int) bool     { return g.IntN(100) < percent }
func (g *generator) pick(items ...string) string { return items[g.IntN(len(items))] }

// maybe returns a piece of text with the given chance.
func (g *generator) maybe(percent int, words ...string) string {
	if g.chance(percent) {
		return strings.Join(words, " ")
	}
	return ""
}

func (g *generator) name() string {
	if g.chance(25) {
		return g.pick("x", "y")
	}
	return g.pick(g.packages...)
}

func generate(random *rand.Rand) string {
	g := &generator{Rand: random, packages: []string{"a", "b", "c", "d", "e"}[:2+random.IntN(4)], versions: map[string][]string{}}
	g.lines = []string{"server 1.30.0", g.maybe(10, "pre"), g.maybe(10, "no-recommends"), g.maybe(10, "no-cluster-scope")}
	for range 2 {
		g.lines = append(g.lines, g.maybe(10, "external", g.name(), g.pick("", "1.0.0", "2.0.0")))
	}
	clusterScoped := map[string]bool{}
	for _, pkg := range g.packages {
		clusterScoped[pkg] = g.releases(pkg, g.chance(20))
	}
	asked := 1 + g.IntN(2)
	for _, pkg := range shuffled(random, g.packages) {
		name := pkg + g.maybe(15, "2")
		of := ", of " + pkg
		installed := g.chance(45)
		if installed {
			g.lines = append(g.lines, "installed "+name+" "+g.pick(g.versions[pkg]...)+of+g.maybe(10, ", held")+g.maybe(10, ", local"))
		}
		if !clusterScoped[pkg] && g.chance(15) {
			g.lines = append(g.lines, "installed "+g.pick("there/"+pkg, pkg+"3")+" "+g.pick(g.versions[pkg]...)+of)
		}
		switch {
		case installed && g.chance(10):
			g.lines = append(g.lines, "remove "+name)
		case asked > 0:
			asked--
			versions := g.maybe(30, g.pick(g.versions[pkg]...))
			if len(g.versions[pkg]) == 1 {
				versions = g.versions[pkg][0]
			}
			g.lines = append(g.lines, "ask "+name+" "+versions+of)
		}
	}
	return strings.Join(slices.DeleteFunc(g.lines, func(line string) bool { return line == "" }), "\n") + "\n"
}

// releases writes a package, whose scope now and then changes between versions.
func (g *generator) releases(pkg string, clusterScoped bool) (everClusterScoped bool) {
	g.versions[pkg] = shuffled(g.Rand, someVersions)[:1+g.IntN(4)]
	var fields string
	for i, version := range g.versions[pkg] {
		if i == 0 || g.chance(70) {
			fields = g.maybe(55, ", requires", g.name(), g.pick(someRanges...)) + g.maybe(25, ", requires", g.name(), g.pick(someRanges...)) +
				g.maybe(20, ", recommends", g.name(), g.pick(someRanges...)) + g.maybe(20, ", conflicts", g.name(), g.pick(someRanges...)) +
				g.maybe(40, ", provides", g.pick("x", "y", g.name()), g.pick("1.0.0", "1.1.0", "2.0.0")) +
				g.maybe(6, ", kubernetes", g.pick(">=1.29", ">=1.31")) + g.maybe(8, ", upgradeFrom >=1.1")
		}
		scope := ""
		if clusterScoped != g.chance(2) {
			scope, everClusterScoped = ", cluster", true
		}
		g.lines = append(g.lines, fmt.Sprintf("%s %s%s%s", pkg, version, scope, fields))
	}
	return everClusterScoped
}
