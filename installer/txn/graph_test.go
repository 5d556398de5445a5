package txn

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// changesOf makes one change for each text of the form "NAME PROVIDER…".
func changesOf(op state.Operation, texts ...string) []*Change {
	keyOf := func(name string) state.Key { return state.Key{Namespace: "shop", Name: name} }
	var changes []*Change
	for _, text := range texts {
		names := strings.Fields(text)
		key := keyOf(names[0])
		c := NewChange(instance.Instance{Scope: object.Scope{Key: key, Namespace: key.Namespace}, Record: state.NewRecord(key)})
		c.Op, c.Relations.Uses = op, map[string]state.Key{}
		for _, provider := range names[1:] {
			c.Relations.Uses[provider] = keyOf(provider)
		}
		changes = append(changes, c)
	}
	return changes
}

// visit returns the names in the order in which a graph's method calls for them. The change named failing fails.
func visit(walk func(context.Context, []*Change, func(context.Context, *Change) error) error, changes []*Change, failing string) ([]string, error) {
	var mu sync.Mutex
	var names []string
	err := walk(context.Background(), changes, func(_ context.Context, c *Change) error {
		mu.Lock()
		defer mu.Unlock()
		names = append(names, c.Key.Name)
		if c.Key.Name == failing {
			return errors.New("broken")
		}
		return nil
	})
	return names, err
}

func TestOrder(t *testing.T) {
	for op, want := range map[state.Operation]string{state.OpInstall: "db api web", state.OpRemove: "web api db"} {
		changes := changesOf(op, "api db", "web api", "db")
		graph := NewGraph(changes)
		if names, err := visit(graph.InOrder, changes, ""); err != nil || strings.Join(names, " ") != want {
			t.Errorf("%s: got %v, %v; want %s", op, names, err, want)
		}
		if names, err := visit(graph.DependentsFirst, changes, ""); err != nil || strings.Join(names, " ") != "web api db" {
			t.Errorf("%s, dependents first: got %v, %v", op, names, err)
		}
	}
}

func TestAfterYieldsToDependencies(t *testing.T) {
	changes := changesOf(state.OpInstall, "web", "api db", "db")
	web, api, db := changes[0], changes[1], changes[2]
	web.After, db.After = []state.Key{api.Key}, []state.Key{api.Key}
	graph := NewGraph(changes)
	if names, err := visit(graph.InOrder, changes, ""); err != nil || strings.Join(names, " ") != "db api web" || len(graph.Providers(web)) > 0 {
		t.Errorf("got %v, %v, and %d providers of web", names, err, len(graph.Providers(web)))
	}
}

func TestACycleRunsAfterWhatItUses(t *testing.T) {
	changes := changesOf(state.OpInstall, "a b db", "b a db", "db")
	if names, err := visit(NewGraph(changes).InOrder, changes, ""); err != nil || len(names) != 3 || names[0] != "db" {
		t.Errorf("got %v, %v", names, err)
	}
}

func TestAFailureStopsItsDependents(t *testing.T) {
	changes := changesOf(state.OpInstall, "web api", "api db", "db")
	names, err := visit(NewGraph(changes).InOrder, changes, "api")
	if err == nil || err.Error() != "api: broken" || !slices.Equal(names, []string{"db", "api"}) {
		t.Errorf("got %v, %v", names, err)
	}
}
