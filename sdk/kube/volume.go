package kube

import "kpkg.dev/kpkg/sdk/k8s"

// Volume is something that a container can mount. Containers that mount volumes of one name share it.
type Volume interface {
	Volume() k8s.Volume
}

type plainVolume k8s.Volume

func (v plainVolume) Volume() k8s.Volume { return k8s.Volume(v) }

// VolumeOf makes any volume mountable.
func VolumeOf(v k8s.Volume) Volume { return plainVolume(v) }

// Scratch is an empty folder that lasts as long as the pod.
func Scratch(name string) Volume {
	return plainVolume{Name: Name(name), EmptyDir: &k8s.EmptyDirVolumeSource{}}
}

// ExistingClaim is a PersistentVolumeClaim that the workload doesn't bring along.
func ExistingClaim(name string) Volume {
	return plainVolume{Name: Name("claim", name), PersistentVolumeClaim: &k8s.PersistentVolumeClaimVolumeSource{ClaimName: name}}
}

// Merge is one folder with the files of several ConfigMaps.
func Merge(name string, members ...*ConfigMap) Volume { return merged{name, members} }

type merged struct {
	name    string
	members []*ConfigMap
}

func (m merged) Volume() k8s.Volume {
	projected := &k8s.ProjectedVolumeSource{}
	for _, member := range m.members {
		source := k8s.VolumeProjection{ConfigMap: &k8s.ConfigMapProjection{Name: member.Object.Metadata.Name}}
		projected.Sources = append(projected.Sources, source)
	}
	return k8s.Volume{Name: Name(m.name), Projected: projected}
}

// Claim is a PersistentVolumeClaim. kpkg keeps it until the user purges the instance.
// A Deployment that mounts one stops its old pods before it starts new ones, unless it is given a strategy.
type Claim struct {
	Object *k8s.PersistentVolumeClaim
}

// NewClaim returns a ReadWriteOnce claim in the cluster's default storage class.
func NewClaim(name string, size k8s.Quantity) *Claim {
	return &Claim{Object: &k8s.PersistentVolumeClaim{
		Metadata: k8s.ObjectMeta{Name: name},
		Spec: k8s.PersistentVolumeClaimSpec{
			AccessModes: []string{"ReadWriteOnce"},
			Resources:   k8s.VolumeResourceRequirements{Requests: map[string]k8s.Quantity{"storage": size}},
		},
	}}
}

// Class picks the storage class. Empty means the cluster's default.
func (c *Claim) Class(name string) *Claim {
	c.Object.Spec.StorageClassName = optional(name)
	return c
}

// Volume is the claim's storage.
func (c *Claim) Volume() k8s.Volume { return ExistingClaim(c.Object.Metadata.Name).Volume() }

// Ref names the claim.
func (c *Claim) Ref() k8s.Ref { return c.Object.Ref() }

// Objects returns the claim.
func (c *Claim) Objects() ([]any, error) { return []any{c.Object}, nil }
