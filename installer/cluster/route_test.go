package cluster

import (
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
)

func TestProxyFailure(t *testing.T) {
	status := func(message string) string {
		return `{"kind": "Status", "status": "Failure", "message": "` + message + `"}`
	}
	const reach = "error trying to reach service: "
	for name, c := range map[string]struct {
		code       int
		text       string
		viaGateway bool
		want       *NoRouteError
	}{
		"the app's 503":      {code: 503, text: `{"status": "Failure"}`},
		"the app's 502":      {code: 502, text: "bad gateway"},
		"the app's 403":      {code: 403, text: "no"},
		"a page that quotes": {code: 200, text: status(reach)},
		"a gateway's 502":    {code: 502, viaGateway: true, want: &NoRouteError{MayHaveArrived: true}},
		"RBAC":               {code: 403, text: status("forbidden"), want: &NoRouteError{}},
		"a firewall":         {code: 503, text: status(reach + "dial tcp 10.0.0.7:80: i/o timeout"), want: &NoRouteError{}},
		"a closed port":      {code: 503, text: status(reach + "dial tcp 10.0.0.7:80: connect: connection refused"), want: &NoRouteError{Symptom: Refused}},
		"a dead tunnel":      {code: 503, text: status(reach + "dial unix /tunnel: connect: connection refused"), want: &NoRouteError{}},
		"strict mTLS":        {code: 503, text: status(reach + "read: connection reset by peer"), want: &NoRouteError{MayHaveArrived: true}},
		"a mesh's policy":    {code: 403, text: "RBAC: access denied", want: &NoRouteError{MayHaveArrived: true}},
		"no endpoints":       {code: 503, text: status("no endpoints available for service"), want: &NoRouteError{Symptom: NoEndpoints}},
	} {
		got := ProxyFailure(protocol.Output{Code: c.code, Text: c.text}, !c.viaGateway)
		if got == nil || c.want == nil {
			if got != c.want {
				t.Errorf("%s: got %#v, want %#v", name, got, c.want)
			}
		} else if got.Symptom != c.want.Symptom || got.MayHaveArrived != c.want.MayHaveArrived {
			t.Errorf("%s: got %#v, want %#v", name, got, c.want)
		}
	}
}
