// Package storage finds the claims of a plan that no volume could ever be bound to. It is not for import.
package storage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
)

const defaultAnnotation = "storageclass.kubernetes.io/is-default-class"

// Checker checks the members of one plan, which draw on the same volumes.
type Checker struct {
	// Planned lists objects as they would be after the plan, and Live as they are.
	Planned, Live cluster.Lister
	Server        cluster.Patcher

	classes *classes
	volumes *volumes
}

// Finding is a claim that would stay pending.
type Finding struct {
	// Text says what, why and what to do.
	Text string
	// Certain is false if the user may not list volumes, of which one might match.
	Certain bool
}

// Check looks at the claims that objects would add, by themselves or from a StatefulSet's templates.
// The advice names those of the schema's settings that choose a class.
func (c *Checker) Check(ctx context.Context, objects []*object.Object, schema *pkgvalues.Schema) ([]Finding, error) {
	var findings []Finding
	for _, obj := range objects {
		for _, request := range requestsOf(obj) {
			finding, err := c.check(ctx, request, schema)
			if err != nil {
				return nil, fmt.Errorf("checking the storage of %s: %w", object.IDOf(obj), err)
			}
			if finding != nil {
				findings = append(findings, *finding)
			}
		}
	}
	return findings, nil
}

func (c *Checker) check(ctx context.Context, r request, schema *pkgvalues.Schema) (*Finding, error) {
	reason, err := c.whyNotProvisioned(ctx, r)
	if err != nil || reason == "" {
		return nil, err
	}
	existing, err := c.Live(ctx, cluster.Query{Resource: object.Claims, Namespace: r.claim.Namespace})
	if err != nil {
		return nil, ignoreForbidden(err)
	}
	names := slices.DeleteFunc(r.names(len(existing)), func(name string) bool {
		return slices.ContainsFunc(existing, func(claim *object.Object) bool { return claim.GetName() == name })
	})
	if len(names) == 0 {
		return nil, nil
	}
	if err := c.readVolumes(ctx); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(names, func(name string) bool { return !c.volumes.take(r.claim, name) }) {
		return nil, nil
	}
	switch named := r.claim.Spec.VolumeName; {
	case named != "" && !c.volumes.known:
		return nil, nil
	case named != "":
		text := "%s can never be bound: its volume %s doesn't exist, is taken or doesn't match it\nSee `kubectl get pv %[2]s`, or leave volumeName out"
		return &Finding{Text: fmt.Sprintf(text, r.subject, named), Certain: true}, nil
	case !c.volumes.known:
		return &Finding{Text: fmt.Sprintf("%s will stay pending unless a volume has been made for it: %s\n%s", r.subject, reason, c.advice(r, schema))}, nil
	}
	return &Finding{Text: fmt.Sprintf("%s can never be bound: %s, and no free volume matches it\n%s", r.subject, reason, c.advice(r, schema)), Certain: true}, nil
}

// whyNotProvisioned is empty if a class would provide the volume, or if that can't be known.
func (c *Checker) whyNotProvisioned(ctx context.Context, r request) (string, error) {
	class := classOf(r.claim)
	switch {
	case r.claim.Spec.VolumeName != "":
		return "it names a volume", nil
	case class != nil && *class == "":
		return `its storageClassName is "", which asks for no class`, nil
	}
	if err := c.readClasses(ctx); err != nil {
		return "", err
	}
	const noDefault = "it names no storage class, the cluster has no default class"
	switch {
	case class == nil && !c.classes.known && c.admittedWithoutClass(ctx, r):
		return noDefault, nil
	case !c.classes.known:
		return "", nil
	case class == nil && !c.classes.hasDefault:
		return noDefault, nil
	case class != nil && !slices.Contains(c.classes.names, *class):
		return "its storage class " + *class + " doesn't exist", nil
	}
	return "", nil
}

// admittedWithoutClass learns from a dry run, in which admission fills in the default class, that there is none. A refusal shows nothing.
func (c *Checker) admittedWithoutClass(ctx context.Context, r request) bool {
	probe := corev1.PersistentVolumeClaim{Spec: r.claim.Spec}
	probe.APIVersion, probe.Kind = "v1", object.Claims.Kind
	probe.Namespace, probe.Name = r.claim.Namespace, "kpkg.default-class"
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&probe)
	if err != nil {
		return false
	}
	admitted, err := c.Server.Apply(ctx, object.Claims, &object.Object{Object: fields}, cluster.WriteOptions{Manager: "kpkg", DryRun: true})
	return err == nil && object.Field[*string](admitted, "spec", "storageClassName") == nil
}

type classes struct {
	// known is false if the user may not list them.
	known      bool
	names      []string
	hasDefault bool
}

func (c *Checker) readClasses(ctx context.Context) error {
	if c.classes != nil {
		return nil
	}
	listed, err := c.Planned(ctx, cluster.Query{Resource: object.StorageClasses})
	c.classes = &classes{known: err == nil}
	for _, class := range listed {
		c.classes.names = append(c.classes.names, class.GetName())
		if object.Annotation(class, defaultAnnotation) == "true" || object.Annotation(class, "storageclass.beta.kubernetes.io/is-default-class") == "true" {
			c.classes.hasDefault = true
		}
	}
	return ignoreForbidden(err)
}

func (c *Checker) advice(r request, schema *pkgvalues.Schema) string {
	var flags []string
	for _, setting := range schema.Settings() {
		lower := strings.ToLower(setting.Key)
		if strings.HasSuffix(lower, "storageclass") || strings.HasSuffix(lower, "storageclassname") {
			flags = append(flags, "--set "+setting.Key+"=CLASS")
		}
	}
	const maxFlags = 3
	how := cmp.Or(strings.Join(flags[:min(len(flags), maxFlags)], " or "), "storageClassName, in its manifest or by --patch")
	text := "Choose a class with " + how
	switch {
	case c.classes == nil || !c.classes.known:
		text += "; `kubectl get storageclass` lists them"
	case len(c.classes.names) == 0:
		return "The cluster has no storage class: install a storage provisioner, or create a PersistentVolume\n" + text
	default:
		text += "; the cluster has " + strings.Join(c.classes.names, ", ")
	}
	if classOf(r.claim) == nil {
		text += "\nOr make one the default: kubectl annotate storageclass CLASS " + defaultAnnotation + "=true"
	}
	return text
}

func ignoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
