package ssa

import (
	"testing"

	"kpkg.dev/kpkg/installer/object"
)

func FuzzDifferences(f *testing.F) {
	const ports = `{"f:ports":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:name":{}}}}`
	f.Add(`{"ports":[{"port":80,"name":"a"},{"port":81}]}`, `{"ports":[{"port":80,"name":"b"}]}`, ports, ports)
	f.Add(`{"ips":["a",["b"]],"resources":{"cpu":1}}`, `{"ips":["c"],"resources":{"cpu":"1000m"}}`, `{"f:ips":{"v:\"a\"":{},"i:0":{}}}`, `{"f:resources":{}}`)
	f.Fuzz(func(t *testing.T, want, have, own, others string) {
		const head = `{"apiVersion":"v1","kind":"Service","metadata":{"name":"a"`
		desired, desiredErr := object.Decode([]byte(head + `},"spec":` + want + `}`))
		live, liveErr := object.Decode([]byte(head + `,"managedFields":[{"manager":"own","operation":"Apply","fieldsV1":{"f:spec":` + own +
			`}},{"manager":"other","operation":"Update","fieldsV1":{"f:spec":` + others + `}}]},"spec":` + have + `}`))
		if desiredErr != nil || liveErr != nil {
			return
		}
		if found := Differences(desired, desired.DeepCopy(), "own"); len(found) > 0 {
			t.Errorf("an object differs from itself: %+v", found)
		}
		for _, d := range Differences(desired, live, "own") {
			if d.Path == "" || d.Have != nil && contains("", d.Have, d.Want) && contains("", d.Want, d.Have) {
				t.Errorf("%+v is no difference", d)
			}
		}
	})
}
