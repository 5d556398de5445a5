package installer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
)

func rotation(name, dependent string, secrets ...string) planning {
	return func(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
		return in.Rotate(ctx, installertest.Place, name, dependent, secrets)
	}
}

func TestRotationLocksNobodyOutAtAnyWrite(t *testing.T) {
	for writes, killed := 0, true; killed; writes += killStride() {
		s := newShopSite(t)
		s.install("shop@1.0.0")
		old, key := s.password("binding.shop"), s.password("shop")
		held := old
		check := func() {
			for who, password := range map[string]string{"the Secret": s.password("binding.shop"), "the pod": held} {
				works := slices.Contains(s.commands, "prepare")
				if password == old {
					works = !slices.Contains(s.commands, "retire")
				}
				if !works {
					t.Errorf("killed after %d writes: %s is locked out after %q", writes, who, s.commands)
				}
			}
		}
		s.onWrite = func(w installertest.Write) {
			if check(); w.Verb == installertest.Patch && object.IDOf(w.Object) == shopDeployment {
				held = s.password("binding.shop")
			}
		}
		killed, _ = s.run(writes, rotation("db", "shop"))
		if check(); !slices.Contains(s.commands, "retire") || s.record(keyOf("db")).Pending != nil {
			s.mustRun(rotation("db", "shop"))
		}
		if check(); held == old || held != s.password("binding.shop") || s.password("shop") != key {
			t.Fatalf("killed after %d writes: the pod has %s, and the Secret %s; the old one is %s", writes, held, s.password("binding.shop"), old)
		}
		if changes := s.planInstall("shop@1.0.0").Changes; len(changes) > 0 {
			t.Fatalf("killed after %d writes: an install would change %s", writes, changes[0].Name)
		}
	}
}

func TestRotationListsTheChoices(t *testing.T) {
	s := newShopSite(t)
	s.install("shop@1.0.0")
	for _, wrong := range []planning{rotation("shop", ""), rotation("shop", "", "password"), rotation("shop", "db")} {
		_, err := s.run(-1, wrong)
		wantError(t, err, "kpkg rotate shop key", "kpkg rotate db --for shop")
	}
}

func TestRotationRefusesAClientThatWouldNotFollowTheStandIn(t *testing.T) {
	login := func(user, password string) json.RawMessage {
		return manifest("v1", "Secret", "db", fmt.Sprintf(`"stringData":{"host":"db","username":%q,"password":%q,"url":"%[1]s:%[2]s@db"}`, user, password))
	}
	for keys, stranded := range map[string]bool{"password": true, "host password": true, "username password": false, "url": false, "host": false, "url|password": true} {
		var containers []string
		for i, taken := range strings.Split(keys, "|") {
			var env []string
			for key := range strings.FieldsSeq(taken) {
				env = append(env, fmt.Sprintf(`{"name":%q,"valueFrom":{"secretKeyRef":{"name":"db","key":%[1]q}}}`, key))
			}
			containers = append(containers, fmt.Sprintf(`{"name":"c%d","env":[%s]}`, i, strings.Join(env, ",")))
		}
		s := &shopSite{site: newSite(t)}
		s.Catalog.Add(metadata("db", "1.0.0", protocol.EntryRotate), scripted(func(p *script) {
			switch {
			case p.Entry != protocol.EntryRotate:
				p.apply(configMap("db", "x"), login("real", p.secret("password")), manifest("apps/v1", "Deployment", "shop", `"spec":{"selector":{"matchLabels":{"app":"shop"}},`+
					`"template":{"metadata":{"labels":{"app":"shop"}},"spec":{"containers":[`+strings.Join(containers, ",")+`]}}}`))
			case p.Rotation.Phase == protocol.RotationPrepare:
				p.exec("prepare")
				p.apply(login("stand-in", p.Rotation.Secrets["password"].Old))
			}
		}))
		s.install("db@1.0.0")
		old := s.password("db")
		_, err := s.run(-1, rotation("db", ""))
		if stranded {
			wantError(t, err, "Deployment/shop would be locked out", "only the key password", "take url or username")
			if len(s.commands) > 0 || s.password("db") != old {
				t.Errorf("%s: the refused rotation ran %q", keys, s.commands)
			}
			s.options.NoWait = true
			_, err = s.run(-1, rotation("db", ""))
		}
		if err != nil || s.password("db") == old {
			t.Errorf("%s: the password isn't renewed: %v", keys, err)
		}
	}
}
