package phase

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

var (
	pendingRelease = state.Release{Package: "app", Version: "2.0.0", Digest: "sha256:2"}
	otherRelease   = state.Release{Package: "app", Version: "3.0.0", Digest: "sha256:3"}
)

// recordWith returns an installed record with a change pending, which has begun a step if stepped is set.
func recordWith(pending state.Pending, stepped bool) *state.Record {
	record := state.NewRecord(state.Key{Namespace: "shop", Name: "app"})
	record.Installed, record.LastRevision, record.Pending = true, 1, &pending
	record.Steps = []state.Step{{Name: "old", Revision: 1, Finished: true}}
	if stepped {
		record.Steps = append(record.Steps, state.Step{Name: "migrate", Revision: 2})
	}
	if op := pending.Operation; !op.Removes() && op != state.OpRun && op != state.OpBind {
		pending.Target = &state.Revision{Number: 2, Release: pendingRelease}
	}
	return record
}

func TestAdmit(t *testing.T) {
	commands := []struct {
		name    string
		command Command
	}{
		{"the pending version", Command{Op: state.OpUpgrade, Target: &pendingRelease}},
		{"another version", Command{Op: state.OpUpgrade, Target: &otherRelease}},
		{"rollback", Command{Op: state.OpRollback, Target: &pendingRelease, Restores: 1}},
		{"run", Command{Op: state.OpRun, Action: &protocol.ActionCall{Name: "backup"}}},
		{"bind", Command{Op: state.OpBind}},
		{"remove", Command{Op: state.OpRemove}},
		{"purge", Command{Op: state.OpPurge}},
		{"abandon", Command{Op: state.OpAbandon}},
	}
	const upgrade, why = state.OpUpgrade, "it says so"
	renewed := map[string]string{"password": "new"}
	for _, row := range []struct {
		name   string
		record *state.Record
		phase  Phase
		// want has an admission for each of the commands.
		want string
	}{
		{"nothing", &state.Record{}, Absent,
			"start     start     start     start  start  start     start     refuse"},
		{"installed", &state.Record{Installed: true}, Installed,
			"start     start     start     start  start  start     start     refuse"},
		{"upgrade", recordWith(state.Pending{Operation: upgrade}, false), Applying,
			"resume    supersede supersede refuse refuse supersede supersede abandon"},
		{"upgrade in a step", recordWith(state.Pending{Operation: upgrade}, true), Stepping,
			"resume    refuse    refuse    refuse refuse supersede supersede abandon"},
		{"upgrade, pruning", recordWith(state.Pending{Operation: upgrade, Pruning: true}, false), Pruning,
			"resume    supersede supersede refuse refuse supersede supersede abandon"},
		{"upgrade with steps, pruning", recordWith(state.Pending{Operation: upgrade, Pruning: true}, true), Pruning,
			"resume    refuse    refuse    refuse refuse supersede supersede abandon"},
		{"upgrade, prepared", recordWith(state.Pending{Operation: upgrade, Prepared: true}, false), Prepared,
			"resume    supersede supersede refuse refuse supersede supersede abandon"},
		{"upgrade with steps, prepared", recordWith(state.Pending{Operation: upgrade, Pruning: true, Prepared: true}, true), Prepared,
			"resume    refuse    refuse    refuse refuse supersede supersede abandon"},
		{"upgrade past no return", recordWith(state.Pending{Operation: upgrade, NoReturn: why}, false), NoReturn,
			"resume    supersede supersede refuse refuse supersede supersede refuse"},
		{"upgrade with steps past no return", recordWith(state.Pending{Operation: upgrade, NoReturn: why, Pruning: true}, true), NoReturn,
			"resume    supersede refuse    refuse refuse supersede supersede refuse"},
		{"rollback", recordWith(state.Pending{Operation: state.OpRollback, Restores: 1}, false), Applying,
			"supersede supersede resume    refuse refuse supersede supersede abandon"},
		{"rollback that has undone a step", recordWith(state.Pending{Operation: state.OpRollback, Restores: 1, NoReturn: why}, false), NoReturn,
			"refuse    refuse    resume    refuse refuse supersede supersede refuse"},
		{"action", recordWith(state.Pending{Operation: state.OpRun, Action: "backup", Renewed: renewed}, false), Applying,
			"supersede supersede supersede resume refuse supersede supersede abandon"},
		{"action with other arguments", recordWith(state.Pending{Operation: state.OpRun, Action: "backup", Args: []string{"all"}}, true), Stepping,
			"refuse    refuse    refuse    refuse refuse supersede supersede abandon"},
		{"action that has stored a secret", recordWith(state.Pending{Operation: state.OpRun, Action: "backup", Renewed: renewed, NoReturn: why}, false), NoReturn,
			"refuse    refuse    refuse    resume refuse supersede supersede refuse"},
		{"bindings", recordWith(state.Pending{Operation: state.OpBind}, false), Applying,
			"supersede supersede supersede refuse resume supersede supersede abandon"},
		{"removal in a step", recordWith(state.Pending{Operation: state.OpRemove}, true), Stepping,
			"refuse    refuse    refuse    refuse refuse resume    resume    abandon"},
		{"removal with steps, pruning", recordWith(state.Pending{Operation: state.OpRemove, Pruning: true}, true), Pruning,
			"supersede supersede supersede refuse refuse resume    resume    abandon"},
		{"purge", recordWith(state.Pending{Operation: state.OpPurge}, false), Applying,
			"supersede supersede supersede refuse refuse resume    resume    abandon"},
		{"purge that deletes", recordWith(state.Pending{Operation: state.OpPurge, Pruning: true, NoReturn: why}, false), Purging,
			"refuse    refuse    refuse    refuse refuse refuse    resume    refuse"},
	} {
		if phase := Of(row.record); phase != row.phase {
			t.Errorf("%s: the phase is %q, want %q", row.name, phase, row.phase)
		}
		want := strings.Fields(row.want)
		for i, c := range commands {
			got, err := Admit(row.record, c.command)
			if got != Admission(want[i]) || (err != nil) != (got == Refuse) {
				t.Errorf("%s, then %s: got %s with the error %v, want %s", row.name, c.name, got, err, want[i])
			}
		}
	}
}

func TestOnlyABasePackageResumesWithAnotherDigest(t *testing.T) {
	for repository, want := range map[string]Admission{repoindex.Base: Resume, "team": Refuse} {
		record := recordWith(state.Pending{Operation: state.OpUpgrade}, true)
		record.Pending.Target.Release.Origin.Repository = repository
		rebuilt := record.Pending.Target.Release
		rebuilt.Digest = "sha256:rebuilt"
		if got, _ := Admit(record, Command{Op: state.OpUpgrade, Target: &rebuilt}); got != want {
			t.Errorf("from %s: got %s, want %s", repository, got, want)
		}
	}
}

func TestOnlyARestoreOrARemovalFollowsHalfARestore(t *testing.T) {
	record := recordWith(state.Pending{Operation: state.OpUpgrade, NoReturn: "it loads", Restore: &state.Restore{Backup: "A"}}, false)
	for _, c := range []struct {
		command Command
		want    Admission
	}{
		{Command{Op: state.OpUpgrade, Target: &pendingRelease, Backup: "A"}, Resume},
		{Command{Op: state.OpUpgrade, Target: &pendingRelease, Backup: "B"}, Supersede},
		{Command{Op: state.OpUpgrade, Target: &pendingRelease}, Refuse},
		{Command{Op: state.OpUpgrade, Target: &otherRelease}, Refuse},
		{Command{Op: state.OpRollback, Target: &pendingRelease, Restores: 1}, Refuse},
		{Command{Op: state.OpPurge}, Supersede},
	} {
		if got, _ := Admit(record, c.command); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.command, got, c.want)
		}
	}
}

func TestOnlyTheSameRotationFinishesOne(t *testing.T) {
	record := recordWith(state.Pending{Operation: state.OpRun, Action: "rotate", NoReturn: "it is known", Rotation: &state.Rotation{}}, false)
	action := &protocol.ActionCall{Name: "rotate"}
	for want, commands := range map[Admission][]Command{
		Resume: {{Op: state.OpRun, Action: action, Rotates: true}},
		Refuse: {{Op: state.OpRun, Action: action}, {Op: state.OpUpgrade, Target: &otherRelease}, {Op: state.OpAbandon}},
	} {
		for _, command := range commands {
			if got, _ := Admit(record, command); got != want {
				t.Errorf("%+v: got %s, want %s", command, got, want)
			}
		}
	}
}
