package kube

import (
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/k8s"
)

// Keep marks an object as data, which kpkg keeps as it does a claim: only a purge deletes it.
//
//	kube.Keep(&key.Object.Metadata)
func Keep(metadata *k8s.ObjectMeta) {
	setAnnotation(metadata, protocol.KeepAnnotation, "true")
}
