package cluster

import (
	"context"
	"errors"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

// ingressControllers says who serves each of the IngressClasses.
func ingressControllers(ctx context.Context, reader Reader, classes []*object.Object) ([]protocol.IngressController, error) {
	var controllers []protocol.IngressController
	for _, class := range classes {
		spec := object.Field[networkingv1.IngressClassSpec](class, "spec")
		parameters, err := albParameters(ctx, reader, spec.Parameters)
		if err != nil {
			return nil, err
		}
		controllers = append(controllers, protocol.IngressController{Class: class.GetName(), Name: spec.Controller, ALB: parameters})
	}
	return controllers, nil
}

// albParameters reads the IngressClassParams of AWS's controller or of EKS Auto Mode.
// They are zero if the reference is to anything else, or to what is missing or may not be read.
func albParameters(ctx context.Context, reader Reader, ref *networkingv1.IngressClassParametersReference) (protocol.ALBParameters, error) {
	var none protocol.ALBParameters
	if ref == nil || ref.Kind != "IngressClassParams" {
		return none, nil
	}
	group := ptr.Deref(ref.APIGroup, "")
	if group != "elbv2.k8s.aws" && group != "eks.amazonaws.com" {
		return none, nil
	}
	resource, err := reader.ResourceOf(ctx, object.ID{Group: group, Kind: ref.Kind, Name: ref.Name})
	var parameters *object.Object
	if err == nil {
		parameters, err = reader.Get(ctx, resource, "", ref.Name)
	}
	if errors.Is(err, ErrNotServed) || apierrors.IsForbidden(err) {
		return none, nil
	}
	if err != nil || parameters == nil {
		return none, err
	}
	// The two APIs spell the certificates' field differently.
	certificates := len(object.Field[[]string](parameters, "spec", "certificateArn")) + len(object.Field[[]string](parameters, "spec", "certificateARNs"))
	return protocol.ALBParameters{
		Scheme:         object.Field[string](parameters, "spec", "scheme"),
		Group:          object.Field[string](parameters, "spec", "group", "name"),
		HasCertificate: certificates > 0,
	}, nil
}
