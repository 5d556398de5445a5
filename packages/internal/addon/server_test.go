package addon

import (
	"encoding/json"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

// withServer returns an instance whose chart runs an image as the user 1000.
func withServer(t *testing.T, image string) *sdktest.Instance {
	return sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
		pod := k8s.PodSpec{
			SecurityContext: &k8s.PodSecurityContext{FSGroup: new(int64(1000))},
			Containers:      []k8s.Container{{Name: "main", Image: image, SecurityContext: &k8s.SecurityContext{RunAsUser: new(int64(1000))}}},
		}
		encoded, err := json.Marshal(&k8s.Deployment{Metadata: k8s.ObjectMeta{Name: "server"}, Spec: k8s.DeploymentSpec{Template: k8s.PodTemplateSpec{Spec: pod}}})
		if err != nil {
			return err
		}
		object := append([]byte(`{"apiVersion":"apps/v1","kind":"Deployment",`), encoded[1:]...)
		server, err := TakeServer(c, &sdk.Chart{Objects: []json.RawMessage{object}}, "main")
		if err != nil {
			return err
		}
		server.WarnOfOtherVersion(c, "example.test/app:v2")
		return c.Apply(server.Deployment)
	}})
}

func TestOpenShiftAssignsTheServersIDs(t *testing.T) {
	for _, openShift := range []bool{false, true} {
		in := withServer(t, "example.test/app:v2")
		if openShift {
			in.Facts.APIs = append(in.Facts.APIs, "security.openshift.io/v1")
		}
		if err := in.Install(nil); err != nil {
			t.Fatal(err)
		}
		pod := sdktest.Get[k8s.Deployment](in, "server").Spec.Template.Spec
		hasUser, hasGroup := pod.Containers[0].SecurityContext.RunAsUser != nil, pod.SecurityContext.FSGroup != nil
		if hasUser == openShift || hasGroup == openShift {
			t.Errorf("on OpenShift: %t; names a user: %t; names a group: %t", openShift, hasUser, hasGroup)
		}
	}
}

func TestWarnOfOtherVersion(t *testing.T) {
	for image, warnings := range map[string]int{"mirror.test:5000/app:v2": 0, "example.test/app:v2@sha256:00": 0, "example.test/app:v1": 1, "example.test/app:v20": 1} {
		in := withServer(t, image)
		if err := in.Install(nil); err != nil || len(in.Last.Warnings) != warnings {
			t.Errorf("%s: got %v and the warnings %q", image, err, in.Last.Warnings)
		}
	}
}
