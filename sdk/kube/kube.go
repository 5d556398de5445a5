// Package kube builds Kubernetes objects whose links are references: a Service comes
// from a workload's port and an Ingress from a Service, so no name or label is typed twice.
//
// Each helper holds the whole object in its Object field, to be changed at will until it
// is applied. Applying a workload also applies the ConfigMaps, Secrets, claims and service account
// that it uses, and its autoscaler, disruption budget and network policy.
package kube

import (
	"fmt"
	"hash/fnv"
	"strings"
)

// Name joins parts with hyphens into a name that any kind accepts. If that is too long, or has
// other characters than a-z, 0-9 and hyphens, it is cut or cleaned and given a hash to stay unique.
func Name(parts ...string) string {
	return nameWithin(63, parts...)
}

func nameWithin(longest int, parts ...string) string {
	const hashLength = 8
	name := strings.Join(parts, "-")
	clean := strings.Trim(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(name)), "-")
	if clean == name && len(name) <= longest {
		return name
	}
	clean = clean[:min(len(clean), longest-hashLength-1)]
	return strings.TrimPrefix(strings.TrimRight(clean, "-")+"-"+digest([]byte(name)), "-")
}

// digest tells contents apart in eight characters. It is short so that it says little about
// a Secret, and it isn't SHA-256 because that would add much to every program's size.
func digest(data []byte) string {
	h := fnv.New64a()
	h.Write(data)
	sum := h.Sum64()
	return fmt.Sprintf("%08x", uint32(sum>>32^sum))
}

// put replaces the item that same picks, or appends.
func put[T any](items []T, item T, same func(*T) bool) []T {
	for i := range items {
		if same(&items[i]) {
			items[i] = item
			return items
		}
	}
	return append(items, item)
}
