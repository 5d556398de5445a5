package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/internal/faultproxy"
)

// loginProbe tells whether a server takes a login.
type loginProbe struct {
	// instance is the server, and workload has its pod, whose image has the client too.
	instance, workload, image string
	// command logs in with a Secret's keys as variables. Its output has one of the two texts, unless the server is down.
	command, accepted, refused string
}

const (
	loginAccepted = "accepted"
	loginRefused  = "refused"
)

// script prints the verdict, if there is one.
func (p loginProbe) script() string {
	return fmt.Sprintf(`case $({ %s; } 2>&1) in *%q*) echo %s ;; *%q*) echo %s ;; esac`, p.command, p.refused, loginRefused, p.accepted, loginAccepted)
}

var (
	postgresqlLogin = loginProbe{
		instance: "postgresql", workload: "statefulset/postgresql", image: "postgres:17.10",
		command:  `psql "$url" -XqAt -c "create table if not exists \"by $username\" ()" -c "select 'logged' || ' in'"`,
		accepted: "logged in", refused: "password authentication failed",
	}
	valkeyLogin = loginProbe{
		instance: "valkey", workload: "statefulset/valkey", image: "valkey/valkey:9.1.0",
		command:  `valkey-cli -t 2 -u "$url" ping`,
		accepted: "PONG", refused: "WRONGPASS",
	}
	minifluxLogin = loginProbe{
		instance: "miniflux", workload: "deployment/miniflux", image: "busybox:1.35",
		command:  `timeout 10 wget -qO- --header "Authorization: Basic $(printf %s "$username:$password" | base64 -w0)" http://miniflux/v1/me`,
		accepted: `is_admin`, refused: "401 Unauthorized",
	}
)

// TestKillRotation kills the rotation of each generated password of postgresql, valkey and miniflux at every write and command.
func TestKillRotation(t *testing.T) {
	if !full {
		t.Skip("it takes minutes: see make test-full")
	}
	l := newLab(t)
	sideBySide(t, map[string]func(*testing.T){
		"postgresql": func(t *testing.T) {
			s := l.newSite(t)
			s.run("install postgresql@17 miniflux --no-recommends -y")
			s.killRotation(postgresqlLogin, "--for miniflux", "binding.postgresql.miniflux")
			s.mustHaveRows("kpkg_miniflux", "kpkg_miniflux", "select tableowner from pg_tables where tablename = 'by kpkg_miniflux-standin'")
			s.killRotation(postgresqlLogin, "superuser", "postgresql")
			s.mustHaveRows("postgres", "postgres", "select tableowner from pg_tables where tablename = 'by postgres-standin'")
			s.mustHaveRows("", "postgres", "select rolname from pg_roles where rolname ~ 'standin'")
		},
		"miniflux": func(t *testing.T) {
			s := l.newSite(t)
			s.run("install miniflux --no-recommends -y")
			s.killRotation(minifluxLogin, "admin", "miniflux")
			// The API that the rotation needs must not depend on the options.
			s.run("upgrade miniflux --set options.DISABLE_API=1 --set options.BASE_URL=http://example.test/feeds -y")
			s.run("rotate miniflux admin -y")
			s.mustHaveRows("admin", "kpkg_miniflux", "select username from users")
		},
		"valkey": func(t *testing.T) {
			s := l.newSite(t)
			s.run("install webapp --name shop --set image=busybox:1.35 --set replicas=0 --set cache=true -y")
			s.killRotation(valkeyLogin, "--for shop", "binding.valkey.shop")
			s.killRotation(valkeyLogin, "default-user", "valkey")
		},
	})
}

func (s *site) mustHaveRows(want, database, query string) {
	s.t.Helper()
	rows, err := s.kubectl("exec", "-n", s.namespace, "postgresql-0", "--", "psql", "-XAtq", "-d", database, "-c", query)
	noError(s.t, err)
	if strings.TrimSpace(rows) != want {
		s.t.Fatalf("%s gave %q, want %q", query, rows, want)
	}
}

// killRotation has each run take up from the last one's kill, until one finds nothing new to be killed at.
func (s *site) killRotation(probe loginProbe, what, secret string) {
	s.t.Helper()
	command := "rotate " + probe.instance + " " + what + " -y"
	s.startClient(probe, secret)
	old := s.secretData(secret)
	logins := map[string]map[string][]byte{string(old["username"]): old}
	killedAt, restarted := map[string]bool{}, false
	for s.killAtNewWrite(probe.instance, command, killedAt) {
		stages, pending := s.rotationStages(probe.instance)
		if slices.Contains(stages, "switch") && !restarted {
			// The server has the new password, and the Secret the old one.
			_, err := s.kubectl("delete", "pod", "-n", s.namespace, "-l", "workload.kpkg.dev/name="+probe.instance)
			noError(s.t, err)
			restarted = true
		}
		now := s.secretData(secret)
		if verdict := s.tryLogin(probe, now); verdict != loginAccepted {
			s.t.Fatalf("kpkg %s was killed after the stages %v, and the Secret's login is %s", command, stages, verdict)
		}
		isRenewed := string(now["password"]) != string(old["password"])
		if !isRenewed {
			logins[string(now["username"])] = now
		} else if !pending {
			break
		}
	}

	now := s.secretData(secret)
	if string(now["username"]) != string(old["username"]) || s.tryLogin(probe, now) != loginAccepted || !restarted {
		s.t.Fatalf("after kpkg %s, the Secret's user %s is another, or can't log in, or no kill came after the switch", command, now["username"])
	}
	for user, login := range logins {
		if s.tryLogin(probe, login) != loginRefused {
			s.t.Errorf("after kpkg %s, %s can log in with the old password", command, user)
		}
	}
	verdicts := s.stopClient()
	s.t.Logf("kpkg %s was killed %d times, and the client logged in %d times", command, len(killedAt), strings.Count(verdicts, loginAccepted))
	mustSay(s.t, verdicts, loginAccepted)
	mustNotSay(s.t, verdicts, loginRefused)
}

// rotationStages returns those that have ended, if a rotation is pending.
func (s *site) rotationStages(instance string) (stages []string, pending bool) {
	record, err := s.record(instance)
	if err != nil {
		s.t.Error(err)
		return nil, false
	}
	if record.Pending == nil || record.Pending.Rotation == nil {
		return nil, false
	}
	return record.Pending.Rotation.Done, true
}

// killAtNewWrite kills a run as the first write or command takes effect at which none was killed before. It reports whether there was one.
func (s *site) killAtNewWrite(instance, command string, killedAt map[string]bool) bool {
	s.t.Helper()
	// Long enough for a command to start in its pod.
	const commandHeadStart = 100 * time.Millisecond
	var (
		mu   sync.Mutex
		cut  bool
		sent = map[string]int{}
	)
	judge := func(r *http.Request) (cutsHere, wasCut bool) {
		mu.Lock()
		defer mu.Unlock()
		if cut {
			return false, true
		}
		stages, _ := s.rotationStages(instance)
		request := fmt.Sprint(stages, r.Method, r.URL.Path)
		sent[request]++
		place := fmt.Sprint(request, sent[request])
		cut = !killedAt[place]
		killedAt[place] = true
		return cut, false
	}
	p := s.prepare(command)
	s.launch(p, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		isCommand := strings.HasSuffix(r.URL.Path, "/exec")
		isWrite := faultproxy.IsWrite(r) && !strings.Contains(r.URL.Path, "/leases")
		var cutsHere, wasCut bool
		if isCommand || isWrite {
			cutsHere, wasCut = judge(r)
		}
		switch {
		case cutsHere && isCommand:
			time.AfterFunc(commandHeadStart, func() { _ = p.cmd.Process.Kill() }) // its next write may have ended it
		case cutsHere:
			faultproxy.Swallow(r, server)
			fallthrough
		case wasCut:
			p.signal(os.Kill)
			faultproxy.Drop()
		}
		server.ServeHTTP(w, r)
	})
	code := p.wait()
	if code != killed && code != 0 {
		s.t.Fatalf("kpkg %s exited with %d:\n%s", command, code, p.said())
	}
	return code == killed
}

func (s *site) secretData(name string) map[string][]byte {
	s.t.Helper()
	body, err := s.api.Get().AbsPath(s.path("secrets"), name).DoRaw(s.t.Context())
	noError(s.t, err)
	var secret corev1.Secret
	noError(s.t, json.Unmarshal(body, &secret))
	return secret.Data
}

// tryLogin waits for a server that is restarting.
func (s *site) tryLogin(probe loginProbe, login map[string][]byte) (verdict string) {
	s.t.Helper()
	args := []string{"exec", "-n", s.namespace, probe.workload, "--", "env"}
	for key, value := range login {
		args = append(args, key+"="+string(value))
	}
	noError(s.t, retry(patience, func() error {
		output, err := s.kubectl(append(args, "sh", "-c", probe.script())...)
		if verdict = strings.TrimSpace(output); err == nil && verdict == "" {
			return fmt.Errorf("%s neither takes nor refuses the login", probe.instance)
		}
		return err
	}))
	return verdict
}

// clientManifest keeps its log on a claim, as its pods are replaced.
const clientManifest = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: client}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: client}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      volumes: [{name: log, persistentVolumeClaim: {claimName: client}}]
      containers:
      - name: main
        image: %s
        command: [sh, -c, %q]
        envFrom: [{secretRef: {name: %s}}]
        volumeMounts: [{name: log, mountPath: /log}]
`

// startClient runs a workload that logs in again and again, with what the Secret had when its pod started.
func (s *site) startClient(probe loginProbe, secret string) {
	s.t.Helper()
	loop := "trap exit TERM; while :; do " + strings.ReplaceAll(probe.script(), "$(", "$$(") + " >>/log/verdicts; sleep 0.5; done"
	apply := s.kubectlCommand("apply", "-n", s.namespace, "-f", "-")
	apply.Stdin = strings.NewReader(fmt.Sprintf(clientManifest, probe.image, loop, secret))
	if output, err := apply.CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, output)
	}
	_, err := s.kubectl("rollout", "status", "-n", s.namespace, "deployment/client", "--timeout=2m")
	noError(s.t, err)
}

// stopClient returns the verdicts of all its pods, once the last has logged in after the rotation's end.
func (s *site) stopClient() string {
	s.t.Helper()
	verdicts, err := s.kubectl("exec", "-n", s.namespace, "deployment/client", "--", "sh", "-c", "sleep 1; cat /log/verdicts; rm /log/verdicts")
	noError(s.t, err)
	_, err = s.kubectl("delete", "-n", s.namespace, "deployment/client", "--cascade=foreground")
	noError(s.t, err)
	return verdicts
}
