package claimfiles

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

const (
	// helperLabel marks the pods that copy files.
	helperLabel   = "kpkg.dev/copies-files"
	containerName = "copy"
	nobody        = 65532

	// idleScript ends once no copy has run for a minute, so that a killed kpkg leaves nothing that holds a claim.
	idleScript = `trap exit TERM; idle=0; while [ $idle -lt 60 ]; do sleep 1 & wait; idle=$((idle + 1)); ! pidof tar find xargs cat sync >/dev/null || idle=0; done`
)

func mountPath(index int) string { return "/claims/" + strconv.Itoa(index) }

// Permissions lists what a copy takes.
func Permissions(namespace string) []object.Permission {
	permissions := append(object.Jobs.Permissions(namespace, "get", "create", "delete"), object.Pods.Permissions(namespace, "list", "create")...)
	return append(permissions, object.ExecPermission(namespace))
}

// admissibleJob returns the Job with the first identity that the cluster admits. Only a dry run of its pod tells that at once.
func (c Copier) admissibleJob(ctx context.Context, claims []string, like *corev1.PodSpec, writable bool) (*object.Object, error) {
	name := "kpkg-copy-" + object.Digest([]byte(strings.Join(claims, " ")))[:10]
	var refusal error
	for _, identity := range c.identities(ctx, like, claims[0], writable) {
		template := c.podTemplate(claims, like, writable, identity)
		trial := corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		trial.Name, trial.Namespace = name, c.Namespace
		pod, err := object.From(&trial)
		if err != nil {
			return nil, err
		}
		_, err = cluster.DryRun(c.Client).Create(ctx, object.Pods, pod, cluster.WriteOptions{Manager: "kpkg"})
		if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			refusal = err
			continue
		}
		if err != nil {
			return nil, err
		}
		return object.From(&batchv1.Job{
			TypeMeta:   metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: c.Namespace, Labels: map[string]string{helperLabel: "true"}},
			Spec:       batchv1.JobSpec{BackoffLimit: new(int32(0)), TTLSecondsAfterFinished: new(int32(0)), Template: template},
		})
	}
	return nil, fmt.Errorf("the cluster refuses a pod to copy the files of %s: %w", strings.Join(claims, ", "), refusal)
}

// identities lists who to copy as, best first. Only root can read every file and keep every owner.
func (c Copier) identities(ctx context.Context, like *corev1.PodSpec, claim string, writable bool) []*corev1.PodSecurityContext {
	own := identityOf(like, claim)
	root := &corev1.PodSecurityContext{RunAsUser: new(int64(0)), SELinuxOptions: own.SELinuxOptions}
	if !writable && own.FSGroup != nil {
		// The kubelet must not change the group of files that are in use.
		own.SupplementalGroups, own.FSGroup = append(own.SupplementalGroups, *own.FSGroup), nil
	}
	named := own.DeepCopy()
	named.RunAsUser = cmp.Or(named.RunAsUser, new(int64(nobody)))
	namespace, _ := c.Client.Get(ctx, object.Namespaces, "", c.Namespace) // one who may not read it has no rights that the Job lacks
	if namespace != nil && object.Annotation(namespace, "openshift.io/sa.scc.uid-range") != "" {
		return []*corev1.PodSecurityContext{own}
	}
	return []*corev1.PodSecurityContext{root, named, own}
}

// identityOf returns, within the restricted level, that of the container which mounts a claim.
func identityOf(spec *corev1.PodSpec, claim string) *corev1.PodSecurityContext {
	pod := cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{}).DeepCopy()
	identity := &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: pod.RunAsUser, RunAsGroup: pod.RunAsGroup, FSGroup: pod.FSGroup,
		SupplementalGroups: pod.SupplementalGroups, SELinuxOptions: pod.SELinuxOptions,
	}
	if container := mounter(spec, claim); container != nil && container.SecurityContext != nil {
		own := container.SecurityContext
		identity.RunAsUser, identity.RunAsGroup = cmp.Or(own.RunAsUser, pod.RunAsUser), cmp.Or(own.RunAsGroup, pod.RunAsGroup)
		identity.SELinuxOptions = cmp.Or(own.SELinuxOptions, pod.SELinuxOptions)
	}
	return identity
}

func (c Copier) podTemplate(claims []string, like *corev1.PodSpec, writable bool, identity *corev1.PodSecurityContext) corev1.PodTemplateSpec {
	identity.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	security := &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true)}
	if identity.RunAsNonRoot != nil {
		security.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
	}
	container := corev1.Container{
		Name: containerName, Image: cmp.Or(c.Image, DefaultImage), Command: []string{"sh", "-c", idleScript}, SecurityContext: security,
		// A quota may demand both.
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("256Mi")},
		},
	}
	spec := corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, SecurityContext: identity, AutomountServiceAccountToken: new(false),
		TerminationGracePeriodSeconds: new(int64(1)), ImagePullSecrets: like.ImagePullSecrets,
		NodeName: like.NodeName, NodeSelector: like.NodeSelector, Tolerations: like.Tolerations,
	}
	if like.Affinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: like.Affinity.NodeAffinity}
	}
	for i, claim := range claims {
		volume := "claim-" + strconv.Itoa(i)
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: mountPath(i), ReadOnly: !writable})
	}
	spec.Containers = []corev1.Container{container}
	return corev1.PodTemplateSpec{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		// A mesh's proxy would keep the Job from ending.
		Labels:      map[string]string{helperLabel: "true", "sidecar.istio.io/inject": "false"},
		Annotations: map[string]string{"linkerd.io/inject": "disabled"},
	}}
}
