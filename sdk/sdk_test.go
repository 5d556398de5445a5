package sdk

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk/internal/wire"
	"kpkg.dev/kpkg/sdk/k8s"
)

type none = struct{}

// converse plays the host's side of a transcript: "<" lines go to the program, and ">" lines must come from it.
func converse[C any](t *testing.T, p Package[C], transcript string) {
	t.Helper()
	var in, want, got bytes.Buffer
	for line := range strings.Lines(strings.TrimSpace(transcript) + "\n") {
		if line = strings.TrimLeft(line, "\t"); line[0] == '<' {
			in.WriteString(line[2:])
		} else {
			want.WriteString(line[2:])
		}
	}
	host, start, err := wire.Open(&in, &got)
	if err == nil {
		err = p.serve(host, start)
	}
	if err != nil || got.String() != want.String() {
		t.Errorf("error %v; the program said\n%s\nwant\n%s", err, &got, &want)
	}
}

func installing(f func(*Context) error) Package[none] {
	return Package[none]{Install: func(c *Context, _ none) error { return f(c) }}
}

func TestApply(t *testing.T) {
	converse(t, installing(func(c *Context) error {
		d := &k8s.Deployment{Spec: k8s.DeploymentSpec{Replicas: new(int32(0))}}
		s := k8s.Service{Spec: k8s.ServiceSpec{Ports: []k8s.ServicePort{{TargetPort: k8s.Int(80)}, {TargetPort: "web"}}}}
		return c.Apply(d, d, (*k8s.Pod)(nil), []k8s.Service{s}, YAML("a: 1\n"), []byte("b: 2"))
	}), `
		< {"protocol":1,"entry":"install"}
		> {"apply":{"objects":[{"apiVersion":"apps/v1","kind":"Deployment","spec":{"replicas":0}},{"apiVersion":"v1","kind":"Service","spec":{"ports":[{"targetPort":80},{"targetPort":"web"}]}},"a: 1\n","b: 2"]}}
		< {}
		> {"done":{}}`)
}

func TestReads(t *testing.T) {
	converse(t, installing(func(c *Context) error {
		if _, err := Get[k8s.Secret](c, "s"); !errors.Is(err, ErrNotFound) {
			t.Errorf("Get gave %v", err)
		}
		pods, err := List[k8s.Pod](c, "a=b")
		if err != nil {
			return err
		}
		return c.Delete(&pods[0])
	}), `
		< {"protocol":1,"entry":"install"}
		> {"get":{"apiVersion":"v1","kind":"Secret","name":"s"}}
		< {"error":{"code":"notFound","message":"no"}}
		> {"list":{"apiVersion":"v1","kind":"Pod","selector":"a=b"}}
		< {"objects":[{"kind":"Pod","metadata":{"name":"p","creationTimestamp":null}}]}
		> {"delete":{"apiVersion":"v1","kind":"Pod","name":"p"}}
		< {}
		> {"done":{}}`)
}

func TestOnlyReadingAnUnknownResultEndsThePlan(t *testing.T) {
	converse(t, installing(func(c *Context) error {
		result, err := c.HTTP(Request{Service: "web"})
		c.Progress("sent")
		c.Note(result.Text())
		return err
	}), `
		< {"protocol":1,"entry":"install"}
		> {"http":{"service":"web"}}
		< {"unknown":true}
		> {"progress":{"text":"sent"}}
		< {}
		> {"unforeseen":{"text":"the result of the request to web/"}}`)
}

func TestSteps(t *testing.T) {
	converse(t, installing(func(c *Context) error {
		n, err := StepResult(c, "old", func() (int64, error) { return 0, errors.New("ran twice") })
		_, err2 := StepResult(c, "new", func() (int64, error) { return n, nil })
		return errors.Join(err, err2, c.Step("job", k8s.Job{}))
	}), `
		< {"protocol":1,"entry":"upgrade"}
		> {"stepBegin":{"name":"old"}}
		< {"step":{"name":"old","finished":true,"result":9007199254740993}}
		> {"stepBegin":{"name":"new"}}
		< {"step":{"name":"new"}}
		> {"stepEnd":{"result":9007199254740993}}
		< {}
		> {"stepBegin":{"name":"job"}}
		< {}
		> {"job":{"object":{"apiVersion":"batch/v1","kind":"Job"}}}
		< {"unknown":true}
		> {"stepEnd":{}}
		< {}
		> {"done":{}}`)
}

func TestAFailedStepFailsTheRunEvenIfIgnored(t *testing.T) {
	converse(t, installing(func(c *Context) error {
		_ = c.Step("a", func() error { return errors.New("broke") })
		return nil
	}), `
		< {"protocol":1,"entry":"install"}
		> {"stepBegin":{"name":"a"}}
		< {}
		> {"done":{"error":"step a: broke"}}`)
}

func TestUndoCanDecline(t *testing.T) {
	p := installing(nil)
	p.Undo = func(c *Context, _ none, step UndoStep) error {
		var result string
		if err := step.Result(&result); err != nil || result != "r" || !step.Finished || !c.From.Before("1.10") {
			t.Errorf("step %+v, result %q, from %+v, %v", step, result, c.From, err)
		}
		return ErrUnhandled
	}
	converse(t, p, `
		< {"protocol":1,"entry":"undo","from":{"version":"1.9.0"},"step":{"name":"a","finished":true,"result":"r"}}
		> {"done":{"unhandled":true}}`)
}

func TestAMissingSecretExportFailsTheRun(t *testing.T) {
	converse(t, installing(func(c *Context) error {
		db, err := c.Bind("db")
		db.Secret("password")
		return errors.Join(err, c.Export("copy", db.Secret("url")))
	}), `
		< {"protocol":1,"entry":"install"}
		> {"bind":{"requirement":"db"}}
		< {"exports":{"url":{"secret":"s","key":"k"}}}
		> {"export":{"name":"copy","value":{"secret":"s","key":"k"}}}
		< {}
		> {"done":{"error":"export \"password\" of db: not found"}}`)
}

func TestDescribe(t *testing.T) {
	type config struct {
		ID    *int64   `json:"id" default:"9007199254740993" min:"1" max:"9007199254740995"`
		Modes []string `json:"modes" enum:"a,b" min:"1" required:"true"`
		Site  Files    `json:"site" doc:"Files" maxBytes:"9"`
		Token string   `json:"token" default:"007" secret:"true"`
	}
	converse(t, Package[config]{Install: func(*Context, config) error { return nil }}, `
		< {"protocol":1,"entry":"describe"}
		> {"done":{"description":{"protocol":1,"schema":{"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","properties":{`+
		`"id":{"type":"integer","default":9007199254740993,"minimum":1,"maximum":9007199254740995},`+
		`"modes":{"type":"array","minItems":1,"items":{"type":"string","enum":["a","b"]}},`+
		`"site":{"type":"object","description":"Files","additionalProperties":{"type":"string","contentEncoding":"base64"},"x-kpkg-files":true,"x-kpkg-max-bytes":9},`+
		`"token":{"type":"string","default":"007","x-kpkg-secret":true}},"required":["modes"],"additionalProperties":false},"entries":["install","upgrade"]}}}`)

	type wrong struct {
		N int `json:"n" default:"one"`
	}
	if _, err := (Package[wrong]{}).describe(); err == nil || !strings.Contains(err.Error(), `n: the tag default:"one"`) {
		t.Errorf("a default of the wrong type gave %v", err)
	}
}

func TestCompareVersions(t *testing.T) {
	ordered := []string{"1.0.0-2", "1.0.0-10", "1.0.0-rc", "1.0.0-rc.1", "1", "1.9", "v1.10.0+b", "2"}
	for i, a := range ordered {
		for j, b := range ordered {
			if got, want := CompareVersions(a, b), max(-1, min(1, i-j)); got != want {
				t.Errorf("CompareVersions(%s, %s) = %d, want %d", a, b, got, want)
			}
		}
	}
	if (*Previous)(nil).Before("2") || (&Previous{Version: "2.0.0"}).Before("2") {
		t.Error("Before is true with no older release")
	}
}
