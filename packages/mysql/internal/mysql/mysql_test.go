package mysql

import (
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

const version80, version84 = "8.0.33", "8.4.2"

// server is an instance that notes the tasks which run in its pod.
type server struct {
	*sdktest.Instance
	t *testing.T
	// tasks holds each one's arguments and, after " < ", any stdin.
	tasks []string
}

func newServer(t *testing.T, version string) *server {
	s := &server{Instance: sdktest.New(t, lifecycle(seriesOf(version))), t: t}
	s.Version = version
	s.Exec = func(_ sdk.Ref, command sdk.Command) sdktest.Output {
		task := strings.Join(command.Args[2:], " ")
		s.tasks = append(s.tasks, strings.TrimSuffix(task+" < "+command.Stdin, " < "))
		if task == "list-dependents" {
			return sdktest.Output{Text: "kpkg_blog\nkpkg_shop\n"}
		}
		return sdktest.Output{Text: "[" + task + "]"}
	}
	return s
}

func installed(t *testing.T, version string) *server {
	s := newServer(t, version)
	s.must(s.Install(nil))
	return s
}

func (s *server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *server) mustFail(err error, want string) {
	s.t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		s.t.Fatalf("the error is %v, want one with %q", err, want)
	}
}

// mustHaveRun compares the tasks since the last call.
func (s *server) mustHaveRun(want ...string) {
	s.t.Helper()
	if !slices.Equal(s.tasks, want) {
		s.t.Fatalf("the tasks are %q, want %q", s.tasks, want)
	}
	s.tasks = nil
}

// seedClaim sets the claim's annotations, as sdktest applies no patch.
func (s *server) seedClaim(annotations map[string]string) {
	s.Seed(&k8s.PersistentVolumeClaim{Metadata: k8s.ObjectMeta{Name: "app-data", Annotations: annotations}})
}

func upgradedClaim() map[string]string {
	return map[string]string{createdByAnnotation: "8.0", upgradedToAnnotation: "8.4"}
}

func TestAnInstallTakesOnlyItsOwnSeries(t *testing.T) {
	for name, test := range map[string]struct {
		claim   map[string]string
		version string
		err     string
		tasks   []string
	}{
		"8.0 on its files":      {claim: map[string]string{createdByAnnotation: "8.0"}, version: version80},
		"8.4 on 8.0's files":    {claim: map[string]string{createdByAnnotation: "8.0"}, version: version84, err: "Install mysql@8.0 to take it back"},
		"8.0 on 8.4's files":    {claim: map[string]string{createdByAnnotation: "8.4"}, version: version80, err: "install mysql@8.4"},
		"8.0 on upgraded files": {claim: upgradedClaim(), version: version80, err: "install mysql@8.4"},
		"8.4 on upgraded files": {claim: upgradedClaim(), version: version84, tasks: []string{"open"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t, test.version)
			s.seedClaim(test.claim)
			if test.err == "" {
				s.must(s.Install(nil))
			} else {
				s.mustFail(s.Install(nil), test.err)
			}
			s.mustHaveRun(test.tasks...)
		})
	}
}

func TestTheClaimIsMarkedBeforeThePointOfNoReturnAndTheServerOpenedAfterIt(t *testing.T) {
	s := installed(t, version80)
	s.Version = version84
	s.must(s.Install(nil))
	if want := []string{inspectStep, stopStep, backupStep, convertStep, switchStep, verifyStep, openStep}; !slices.Equal(s.Last.Steps, want) {
		t.Errorf("the steps are %q, want %q", s.Last.Steps, want)
	}
	marked := slices.IndexFunc(s.Last.Effects, func(r protocol.Request) bool { return r.Patch != nil })
	passed := slices.IndexFunc(s.Last.Effects, func(r protocol.Request) bool { return r.NoReturn != nil })
	opened := slices.IndexFunc(s.Last.Effects, func(r protocol.Request) bool { return r.Exec != nil && slices.Contains(r.Exec.Command, "open") })
	if marked < 0 || marked > passed || passed > opened {
		t.Errorf("the claim is marked at effect %d, the point passed at %d and the server opened at %d", marked, passed, opened)
	}
}

func TestTheBackupRunsWithTheOldSettings(t *testing.T) {
	s := newServer(t, version80)
	s.must(s.Install(sdktest.Values{"image": "mysql:8.0.40", "parameters": map[string]string{"expire_logs_days": "1"}}))
	ran := map[string]string{}
	s.Job = func(job k8s.Job) sdktest.Output {
		main := job.Spec.Template.Spec.Containers[0]
		parameters := slices.IndexFunc(main.Env, func(v k8s.EnvVar) bool { return v.Name == "PARAMETERS" })
		ran[job.Metadata.Name] = main.Image + " " + main.Env[parameters].Value
		return sdktest.Output{}
	}
	s.Version = version84
	s.must(s.Install(nil))
	if ran["app-copy"] != "mysql:8.0.40 expire_logs_days=\"1\"\n" || ran["app-convert"] != officialImages[Series84]+" " {
		t.Errorf("the Jobs ran with %q", ran)
	}
}

func TestOnlyARollbackTo80LeavesTheNewFiles(t *testing.T) {
	for name, test := range map[string]struct {
		to, oldData string
		goesBack    bool
		err         string
	}{
		"to 8.0":                 {to: version80, goesBack: true},
		"within 8.4":             {to: version84},
		"an unwound change":      {},
		"to 8.0's deleted files": {to: version80, oldData: oldDataDeleted, err: "no longer in the claim app-data"},
	} {
		t.Run(name, func(t *testing.T) {
			s, claim := newServer(t, version84), upgradedClaim()
			s.seedClaim(claim)
			s.must(s.Install(nil))
			claim[oldDataAnnotation] = test.oldData
			s.seedClaim(claim)
			s.RollbackTo = test.to
			if test.err == "" {
				s.must(s.Undo(openStep))
			} else {
				s.mustFail(s.Undo(openStep), test.err)
			}
			if changed := slices.ContainsFunc(s.Last.Effects, protocol.Request.Changes); changed != test.goesBack {
				t.Errorf("the undo changed something: %t, want %t", changed, test.goesBack)
			}
		})
	}
}

func TestParameters(t *testing.T) {
	for name, want := range map[string]string{
		"max_connections": "", "validate_password.policy": "", "skip-networking": "manages it", "loose_Skip_Name_Resolve": "manages it",
		"skip_grant_tables": "manages it", "!include": "not an option's name", "a\nb": "not an option's name",
	} {
		err := config{Parameters: map[string]string{name: "1"}}.validate()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", name, err, want)
		}
	}
	if (config{Parameters: map[string]string{"sql_mode": strings.Repeat("a", maxLineBytes)}}).validate() == nil {
		t.Error("a line that MySQL would split is accepted")
	}
	if got := (config{Parameters: map[string]string{"init_connect": "a\"\nport=1 #\\"}}).optionFile(); got != `init_connect="a\"\nport=1 #\\"`+"\n" {
		t.Errorf("the option file is %q", got)
	}
}

func TestLongNamesGetUsersOfTheirOwn(t *testing.T) {
	long := strings.Repeat("a", 39)
	first, second := userOf(long+"1"), userOf(long+"2")
	if len(first) != 32 || first == second || userOf("my-shop") != "kpkg_my_shop" {
		t.Errorf("the users are %s, %s and %s", first, second, userOf("my-shop"))
	}
}

func TestABindingIsMadeOnceForEachSeries(t *testing.T) {
	s := installed(t, version80)
	made := "bind kpkg_shop shop < " + sdktest.Secret(bindingSecret) + "\n"
	s.must(s.Bind("shop", nil))
	s.must(s.Bind("shop", nil))
	s.mustHaveRun(made)
	s.Version = version84
	s.must(s.Bind("shop", nil))
	s.mustHaveRun(made)
	s.must(s.Unbind(sdk.Binding{Dependent: "shop"}))
	s.mustHaveRun()
	s.must(s.Unbind(sdk.Binding{Dependent: "shop", Purge: true}))
	s.mustHaveRun("purge kpkg_shop shop")
}

func TestAWholeRestoreLoadsEachDependentByItself(t *testing.T) {
	s := installed(t, version80)
	saved, err := s.Backup("")
	s.must(err)
	s.tasks = nil
	s.must(s.Restore(saved))
	s.mustHaveRun("begin-restore < "+sdktest.Secret(rootSecret)+"\n[dump-accounts]",
		"load-dependent kpkg_blog < [dump-dependent kpkg_blog]", "load-dependent kpkg_shop < [dump-dependent kpkg_shop]",
		"load-others < [dump-others]", "end-restore")
}

func TestARestoreRefusesWhatIsNewer(t *testing.T) {
	s := installed(t, version80)
	s.mustFail(s.Restore(sdktest.Backup{Version: version84}), "kpkg upgrade app@8.4")
	s.mustFail(s.Restore(sdktest.Backup{Version: version80, Streams: []sdktest.Stream{{Name: "v2.accounts"}}}), "doesn't know")
	s.mustHaveRun()
}

func TestBothPasswordsWorkUntilOneIsRetired(t *testing.T) {
	s := installed(t, version84)
	for _, account := range []struct{ dependent, secret, user string }{{"", rootSecret, "root"}, {"shop", bindingSecret, "kpkg_shop"}} {
		for _, phase := range []sdk.RotationPhase{sdk.Prepare, sdk.Switch, sdk.Retire} {
			s.must(s.Rotate(phase, account.dependent, account.secret))
		}
		values := sdktest.Renewal(account.secret)
		both := "take-two-passwords " + account.user + " < " + values.Old + "\n" + values.New + "\n"
		s.mustHaveRun(both, both, "keep-one-password "+account.user+" < "+values.New+"\n")
	}
}
