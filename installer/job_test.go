package installer_test

import (
	"encoding/json"
	"testing"

	"kpkg.dev/kpkg/installer/object"
)

func TestJobThatExpiresSinceThePlanIsNotMadeAgain(t *testing.T) {
	jobID := object.ID{Group: "batch", Kind: "Job", Namespace: idOf("Job", "seed").Namespace, Name: "seed"}
	job := func(ttl, annotation string) json.RawMessage {
		return json.RawMessage(`{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"seed","annotations":{"note":"` + annotation + `"}},` +
			`"spec":{` + ttl + `"template":{"spec":{"containers":[{"name":"main","image":"busybox"}]}}}}`)
	}
	const ttl = `"ttlSecondsAfterFinished":1,`
	for name, c := range map[string]struct {
		before, after json.RawMessage
		refusal       string
	}{
		"planned as unchanged":         {before: job(ttl, "a"), after: job(ttl, "a")},
		"planned as updated":           {before: job(ttl, "a"), after: job(ttl, "b")},
		"deleted by hand":              {before: job("", "a"), after: job("", "a")},
		"deleted by hand, and changed": {before: job("", "a"), after: job("", "b"), refusal: `create Job/seed, for which the plan showed "update"`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			for version, job := range map[string]json.RawMessage{"1.0.0": c.before, "1.1.0": c.after} {
				s.Catalog.Add(metadata("app", version), scripted(func(p *script) { p.apply(configMap("app", p.Version), job) }))
			}
			s.install("app@1.0.0")
			p := s.planInstall("app@1.1.0")
			s.Cluster.Remove(jobID)
			err := p.execute()
			if c.refusal != "" {
				wantError(t, err, c.refusal)
				return
			}
			must(t, err)
			if s.has(jobID) || s.value("app") != "1.1.0" {
				t.Errorf("the Job is there: %t; the app is at %s", s.has(jobID), s.value("app"))
			}
		})
	}
}
