package resolver

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var seeds = flag.Uint64("seeds", 4000, "how many random problems TestAgainstOracle solves")

func TestAgainstOracle(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector: see make test")
	}
	var solved, failures uint64
	for seed := range *seeds {
		random := rand.New(rand.NewPCG(seed, 0))
		text := generate(random)
		s := parse(text)
		solution, err := Solve(t.Context(), s.Problem)
		if err == nil {
			solved++
		}
		if fault := errors.Join(s.judge(solution, err), s.sameWhenShuffled(random, outcome(solution, err))); fault != nil {
			t.Errorf("seed %d: %v\n%s=>\n%s", seed, fault, text, outcome(solution, err))
			if failures++; failures == 5 {
				t.FailNow()
			}
		}
	}
	if solved < *seeds/4 || solved > *seeds*3/4 {
		t.Errorf("%d of %d problems have a solution: the generator is lopsided", solved, *seeds)
	}
}

func (s *scenario) sameWhenShuffled(random *rand.Rand, want string) error {
	p := s.Problem
	p.Installed, p.Requests = shuffled(random, p.Installed), shuffled(random, p.Requests)
	p.Removing, p.External = shuffled(random, p.Removing), shuffled(random, p.External)
	if got := outcome(Solve(context.Background(), p)); got != want {
		return fmt.Errorf("in another order, the outcome is:\n%s", got)
	}
	return nil
}

var (
	failureShape = regexp.MustCompile(`^(can't .*:(\n  \S.*){1,12}|a cluster can have only one .*)(\n[A-Z].*){1,2}$`)
	missingWord  = regexp.MustCompile(`(?m)\S  | $| [,;:]|%!`)
)

func (s *scenario) judge(solution Solution, err error) error {
	all := s.solutions()
	switch text := outcome(solution, err); {
	case err != nil && len(all) > 0:
		return fmt.Errorf("there is a solution: %s", all[0])
	case err != nil && !failureShape.MatchString(err.Error()), missingWord.MatchString(text):
		return errors.New("the message is malformed")
	case err != nil:
		return nil
	}
	c := s.apply(solution)
	if fault := s.fault(c); fault != "" {
		return errors.New(fault)
	}
	if p, name := s.unmet(c); name != "" {
		return fmt.Errorf("%s lacks %s", p.Name, name)
	}
	return errors.Join(s.checkWiring(c, solution), s.checkPreference(c, all), s.checkNewest(c, solution), s.checkRecommends(c, solution))
}

// apply returns the cluster after a solution, in the order of options.
func (s *scenario) apply(solution Solution) (c cluster) {
	for _, options := range s.options() {
		c = append(c, options[0])
	}
	for _, choice := range solution.Choices {
		if i := c.find(choice.Ref); i >= 0 {
			c[i].m = &choice.Release
		} else {
			c = append(c, placed{Ref: choice.Ref, home: choice.Home, m: &choice.Release})
		}
	}
	return c
}

// checkWiring wants true providers, each before its dependents, and nothing added that isn't used.
func (s *scenario) checkWiring(c cluster, solution Solution) error {
	for i, choice := range solution.Choices {
		p := c[c.find(choice.Ref)]
		for name, ref := range choice.Uses {
			versions, required := p.m.Requires[name]
			if !required {
				versions = p.m.Recommends[name]
			}
			if at := c.find(ref); at < 0 || !reaches(ref, p.home) || !satisfies(c[at].m, name, versions) {
				return fmt.Errorf("%s can't use %s", p.Name, ref)
			}
		}
		for name, versions := range p.m.Requires {
			if _, used := choice.Uses[name]; !used && !p.stays() && !slices.Contains(choice.External, name) && !satisfies(p.m, name, versions) {
				return fmt.Errorf("%s has no provider for %s", p.Name, name)
			}
		}
		if slices.ContainsFunc(solution.Choices[i:], func(later Choice) bool { return slices.Contains(choice.After, later.Ref) }) {
			return fmt.Errorf("%s comes before what it waits for", p.Name)
		}
		if p.added() && len(usersOf(solution, p.Ref)) == 0 {
			return fmt.Errorf("nothing uses %s", p.Name)
		}
	}
	return nil
}

// usersOf returns the needs that an instance meets in a solution.
func usersOf(solution Solution, provider Ref) (needs []need) {
	for _, choice := range solution.Choices {
		for name, ref := range choice.Uses {
			for _, versions := range []string{choice.Release.Requires[name], choice.Release.Recommends[name]} {
				if ref == provider && versions != "" {
					needs = append(needs, need{name, versions})
				}
			}
		}
	}
	return needs
}

// checkPreference wants the best requests, then installed instances that stay, then the newest for those that move.
func (s *scenario) checkPreference(c cluster, all []cluster) error {
	options, asked := s.options(), len(s.Requests)
	cost := func(c cluster) []int {
		var places, moved []int
		for i := range options {
			place := slices.IndexFunc(options[i], func(p placed) bool { return p.m.Version == c[i].m.Version })
			places, moved = append(places, place), append(moved, min(place, 1))
		}
		return slices.Concat(places[:asked], moved[asked:], places[asked:])
	}
	own := cost(c)
	for _, rival := range all {
		other := cost(rival)
		if slices.Compare(other[:asked], own[:asked]) < 0 || slices.Compare(other, own) < 0 && !rival.hasTwins() && rival.keepsProviders() {
			return fmt.Errorf("this is better: %s", rival)
		}
	}
	return nil
}

func (c cluster) hasTwins() bool {
	return slices.ContainsFunc(c, func(p placed) bool { return p.added() && slices.ContainsFunc(c, p.twinOf) })
}

func (c cluster) keepsProviders() bool {
	for _, p := range c {
		for name, versions := range p.m.Requires {
			if p.old != nil {
				if i := c.find(p.old.Uses[name]); i >= 0 && !satisfies(c[i].m, name, versions) {
					return false
				}
			}
		}
	}
	return true
}

// checkNewest wants no added instance whose newer release would do as well, with all else unchanged.
func (s *scenario) checkNewest(c cluster, solution Solution) error {
	for i, p := range c {
		for _, m := range s.repo[p.m.Name] {
			if !p.added() || m.Version == p.m.Version {
				break
			}
			rival := slices.Clone(c)
			rival[i].m = &m
			lost := slices.ContainsFunc(usersOf(solution, p.Ref), func(n need) bool { return !s.offers(rival[i], p.home, n.name, n.versions) })
			for name, versions := range m.Recommends { // one that it meets itself outranks its version
				lost = lost || satisfies(p.m, name, versions) && !satisfies(&m, name, versions)
			}
			if _, unmet := s.unmet(rival); !lost && unmet == "" && s.fault(rival) == "" {
				return fmt.Errorf("%s could be %s", p.Name, m.Version)
			}
		}
	}
	return nil
}

// checkRecommends wants each new recommendation met, or else noted and impossible to add.
func (s *scenario) checkRecommends(c cluster, solution Solution) error {
	for _, p := range c {
		for name, versions := range p.m.Recommends {
			if s.NoRecommends || p.m.Requires[name] != "" || p.old != nil && p.old.Release.Recommends[name] != "" || s.met(c, p, name, versions) {
				continue
			}
			if !strings.Contains(strings.Join(solution.Skipped, "\n"), p.Name+" recommends "+name) {
				return fmt.Errorf("%s goes without %s, with no note", p.Name, name)
			}
			for _, more := range s.additions(c, p.home, name, versions) {
				for _, rival := range s.completions(more) {
					if !rival.hasTwins() {
						return fmt.Errorf("%s could have %s: %s", p.Name, name, rival)
					}
				}
			}
		}
	}
	return nil
}
