package repoindex

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/repo-index/indexcopy"
)

// Listing is a package that can be installed by name, at its newest version.
type Listing struct {
	Name       string   `json:"name"`
	Version    string   `json:"version"`
	Release    int      `json:"release"`
	Repository string   `json:"repository"`
	Summary    string   `json:"summary"`
	Provides   []string `json:"provides,omitempty"`
	Keywords   []string `json:"keywords,omitempty"`
}

// eachRow visits the packages that can be had by name.
func (c *Catalog) eachRow(ctx context.Context, maxAge time.Duration, visit func(*source, indexcopy.Row)) error {
	sources, err := c.sourcesOf(packages)
	if err != nil {
		return err
	}
	return eachRowIn(ctx, sources, maxAge, visit)
}

// eachRowIn passes over a package if an earlier repository has or provides its name.
func eachRowIn(ctx context.Context, sources []*source, maxAge time.Duration, visit func(*source, indexcopy.Row)) error {
	taken := map[string]bool{}
	for _, s := range sources {
		t, err := s.index(ctx, maxAge)
		if err != nil {
			return err
		}
		var provided []string
		for _, r := range t.Rows {
			if !taken[r.Name] {
				taken[r.Name], provided = true, append(provided, r.Provides...)
				visit(s, r)
			}
		}
		for _, name := range provided {
			taken[name] = true
		}
	}
	return nil
}

// eachChart visits the charts of the classic repositories. One that can't be read shadows no other, so it gets only a warning.
// With anyAge no server is asked.
func (c *Catalog) eachChart(ctx context.Context, maxAge time.Duration, visit func(*source, indexcopy.Row)) {
	sources, _ := c.sourcesOf(charts) // the caller has read the configuration
	tables := make([]*indexcopy.Table, len(sources))
	_ = parallel.Each(ctx, sources, func(i int, s *source) (err error) {
		if maxAge == anyAge && s.status().Packages == 0 {
			return nil
		}
		tables[i], err = s.index(ctx, maxAge)
		if err != nil && ctx.Err() == nil {
			c.warn(err.Error())
		}
		return nil
	})
	for i, t := range tables {
		for j := 0; t != nil && j < len(t.Rows); j++ {
			visit(sources[i], t.Rows[j])
		}
	}
}

// chartsCalled returns, as REPO/NAME, the known charts of a name.
func (c *Catalog) chartsCalled(ctx context.Context, name string) (names []string) {
	c.eachChart(ctx, anyAge, func(s *source, r indexcopy.Row) {
		if r.Name == name {
			names = append(names, s.Name+"/"+name)
		}
	})
	return names
}

// Search lists the packages that have every word of a text in their name, summary, keywords or
// capabilities, whatever the case. The package of that very name comes first, then those with that
// keyword, and then those whose name has the text. An empty text finds all.
func (c *Catalog) Search(ctx context.Context, text string) ([]Listing, error) {
	return c.search(ctx, text, recent)
}

// Known lists all packages as this machine last saw them. It asks a registry only for an index that it has no copy of.
func (c *Catalog) Known(ctx context.Context) ([]Listing, error) { return c.search(ctx, "", anyAge) }

func (c *Catalog) search(ctx context.Context, text string, maxAge time.Duration) ([]Listing, error) {
	words := strings.Fields(strings.ToLower(text))
	found := []Listing{}
	match := func(s *source, r indexcopy.Row) {
		if s.Charts {
			r.Name = s.Name + "/" + r.Name
		}
		about := strings.ToLower(r.Name + " " + r.Summary + " " + strings.Join(r.Provides, " ") + " " + strings.Join(r.Keywords, " "))
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(about, word) }) {
			found = append(found, Listing{r.Name, r.Version, r.Release, s.Name, r.Summary, r.Provides, r.Keywords})
		}
	}
	err := c.eachRow(ctx, maxAge, match)
	if err == nil {
		c.eachChart(ctx, maxAge, match)
	}
	asName := strings.Join(words, "-")
	rank := func(l Listing) int {
		name := path.Base(l.Name)
		return slices.Index([]bool{l.Name == asName, name == asName, slices.Contains(l.Keywords, asName), strings.Contains(name, asName), true}, true)
	}
	slices.SortFunc(found, func(a, b Listing) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name)) })
	return found, err
}
