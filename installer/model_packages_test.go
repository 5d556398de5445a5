package installer_test

import (
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// The model's programs do their work by commands, which it watches. Each is a verb and its arguments.
const (
	// execStep is the work of a step, and execUndo its undoing: the step's scope and name follow.
	execStep = "step"
	execUndo = "undo"
	// execCreate and execDrop make and delete a dependent's database: its name follows.
	execCreate = "create"
	execDrop   = "drop"
	// execProbe changes nothing, and fails if the command says so: where it is in the program follows.
	execProbe = "probe"
)

// modelPackages maps the model's instances to their packages. Both apps bind to the one database.
var modelPackages = map[string]string{"db": "db", "shop": "app", "blog": "app", "cache": "cache"}

var modelVersions = []string{"1.0.0", "1.1.0", "1.2.0"}

func modelCatalog() *installertest.Catalog {
	catalog := &installertest.Catalog{}
	for _, version := range modelVersions {
		catalog.Add(metadata("db", version, protocol.EntryUndo, protocol.EntryBind, protocol.EntryUnbind), scripted(dbProgram))
		cache := metadata("cache", version, protocol.EntryUndo, protocol.EntryAction)
		cache.Actions = []pkgformat.Action{{Name: "renew"}}
		catalog.Add(cache, scripted(cacheProgram))
		app := metadata("app", version, protocol.EntryUndo, protocol.EntryCheck, protocol.EntryUninstall)
		app.Requires = map[string]string{"db": "*"}
		if version != "1.0.0" {
			app.Requires["db"] = ">=1.1" // so that one upgrade moves both
		}
		catalog.Add(app, scripted(appProgram))
	}
	return catalog
}

func (s *script) watchedStep(scope state.StepScope, name string) {
	s.step(name, func() {
		s.exec(execProbe, s.Name, "step")
		s.exec(execStep, string(scope), name)
	})
}

// installBasics is what all three packages do: objects in two tiers, one that each version replaces, data, a generated secret and steps.
func (s *script) installBasics() {
	s.apply(configMap(s.Name, s.Version), claim(s.Name), secretWith(s.Name, s.secret("password")), service(s.Name, s.Version))
	s.watchedStep("", "init")
	if s.Version == "1.2.0" {
		s.ask(protocol.Request{NoReturn: &protocol.Text{Text: "it converts the data"}})
	}
	s.watchedStep("", "migrate-"+s.Version)
	s.apply(configMap(s.Name+"-"+s.Version, ""))
	s.exec(execProbe, s.Name, "end")
}

// undo has no code for the step init, which so stays done.
func (s *script) undo() {
	if s.Step.Name == "init" {
		s.done.Unhandled = true
		return
	}
	s.exec(execUndo, "", s.Step.Name)
}

func dbProgram(s *script) {
	switch s.Entry {
	case protocol.EntryUndo:
		s.undo()
	case protocol.EntryBind:
		dependent := s.Binding.Dependent
		s.apply(secretWith("db-"+dependent, s.secret("password")))
		s.step("create", func() { s.exec(execCreate, dependent) })
	case protocol.EntryUnbind:
		// One step's name for both, so that a purge which took it for done would leave the database.
		s.step("release", func() {
			if s.Binding.Purge {
				s.exec(execDrop, s.Binding.Dependent)
			}
		})
	default:
		s.installBasics()
	}
}

func appProgram(s *script) {
	switch s.Entry {
	case protocol.EntryUndo:
		s.undo()
	case protocol.EntryCheck:
		s.exec(execProbe, s.Name, "check")
	case protocol.EntryUninstall:
		s.apply(configMap(s.Name+"-farewell", ""))
	default:
		s.ask(protocol.Request{Bind: &protocol.Bind{Requirement: "db"}})
		s.installBasics()
	}
}

func cacheProgram(s *script) {
	switch s.Entry {
	case protocol.EntryUndo:
		s.undo()
	case protocol.EntryAction:
		s.apply(configMap(s.Name, "in an action"), configMap(s.Name+"-scratch", ""))
		s.ask(protocol.Request{Secret: &protocol.Secret{Name: "password", Renew: true}})
		s.watchedStep(state.ScopeRun, "rotate")
		s.exec(execProbe, s.Name, "end")
	default:
		s.installBasics()
	}
}
