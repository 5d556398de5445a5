package https

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/object"
)

// BaseIssuer is the ClusterIssuer that the base package cert-manager makes.
const BaseIssuer = "acme"

// issuerRef is a Certificate's spec.issuerRef.
type issuerRef struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (r issuerRef) String() string { return r.Kind + "/" + r.Name }

func (r issuerRef) resource() object.Resource {
	if r.Kind == issuers.Kind {
		return issuers
	}
	return clusterIssuers
}

// issuer is an Issuer or a ClusterIssuer. One that the user can't see has no spec.
type issuer struct {
	issuerRef
	spec issuerSpec
}

type issuerSpec struct {
	ACME *struct {
		Server  string   `json:"server"`
		Solvers []solver `json:"solvers"`
	} `json:"acme"`
	SelfSigned *struct{} `json:"selfSigned"`
}

type solver struct {
	DNS01  *struct{} `json:"dns01"`
	HTTP01 struct {
		Ingress *struct {
			Name             string `json:"name"`
			Class            string `json:"class"`
			IngressClassName string `json:"ingressClassName"`
		} `json:"ingress"`
		GatewayHTTPRoute *struct{} `json:"gatewayHTTPRoute"`
	} `json:"http01"`
}

func (i issuer) hasSolver(fits func(solver) bool) bool {
	return i.spec.ACME != nil && slices.ContainsFunc(i.spec.ACME.Solvers, fits)
}

// isPublic reports whether browsers are likely to trust what it issues.
func (i issuer) isPublic() bool {
	return i.spec.ACME != nil && !strings.Contains(i.spec.ACME.Server, "staging")
}

// isPrivateCA reports whether it is the cluster's own authority, such as a CA or Vault.
func (i issuer) isPrivateCA() bool {
	return i.Kind == clusterIssuers.Kind && i.spec.ACME == nil && i.spec.SelfSigned == nil
}

// choosesIngress reports whether its author has said which controller answers its challenges.
func (i issuer) choosesIngress() bool {
	return i.hasSolver(func(s solver) bool {
		ingress := s.HTTP01.Ingress
		return ingress != nil && ingress.Name+ingress.Class+ingress.IngressClassName != ""
	})
}

// issuerSet is the issuers that a namespace can use, with its own first.
type issuerSet struct {
	all []issuer
	// known is false if there may be more, which the user can't see.
	known bool
}

func listIssuers(ctx context.Context, reader Reader, namespace string) (issuerSet, error) {
	own, ownKnown, ownErr := listVisible(ctx, reader, issuers, namespace)
	shared, sharedKnown, sharedErr := listVisible(ctx, reader, clusterIssuers, "")
	set := issuerSet{known: ownKnown && sharedKnown}
	for _, obj := range slices.Concat(own, shared) {
		set.all = append(set.all, issuer{issuerRef{obj.GetKind(), obj.GetName()}, object.Field[issuerSpec](obj, "spec")})
	}
	return set, errors.Join(ownErr, sharedErr)
}

func (s issuerSet) where(fits func(issuer) bool) []issuer {
	return slices.DeleteFunc(slices.Clone(s.all), func(i issuer) bool { return !fits(i) })
}

// named finds NAME or KIND/NAME. One that the user can't see is by default a ClusterIssuer.
func (s issuerSet) named(text string) (issuer, bool) {
	found := s.where(func(i issuer) bool { return i.Name == text || i.String() == text })
	if len(found) > 0 {
		return found[0], true
	}
	kind, name, hasKind := strings.Cut(text, "/")
	if !hasKind {
		kind, name = clusterIssuers.Kind, text
	}
	return issuer{issuerRef: issuerRef{kind, name}}, !s.known
}

// choose takes the issuer that the user names, else the first of the preferred ones that is there, else the only one that is fit for a site.
func (s issuerSet) choose(asked string, preferred ...string) (issuer, error) {
	if asked != "" {
		found, exists := s.named(asked)
		if !exists {
			return found, fmt.Errorf("there is no issuer %s\n%s", asked, s.advice(s.all))
		}
		return found, nil
	}
	for _, name := range preferred {
		if found, exists := s.named(name); name != "" && exists {
			return found, nil
		}
	}
	isOwnAndPublic := func(i issuer) bool { return i.Kind == issuers.Kind && i.isPublic() }
	for _, fits := range []func(issuer) bool{isOwnAndPublic, issuer.isPublic, issuer.isPrivateCA} {
		switch fitting := s.where(fits); len(fitting) {
		case 0:
		case 1:
			return fitting[0], nil
		default:
			return issuer{}, errors.New("several issuers could make the certificate\n" + s.advice(fitting))
		}
	}
	if !s.known {
		return issuer{}, errors.New("you may not list the cluster's issuers, so none can be chosen\nSet tlsIssuer to the name of a ClusterIssuer, or to Issuer/NAME")
	}
	return issuer{}, errors.New("cert-manager has no issuer whose certificates browsers would trust\n" + s.advice(s.all))
}

func (s issuerSet) advice(offered []issuer) string {
	if len(offered) == 0 {
		return "Make an Issuer or a ClusterIssuer; kpkg's own cert-manager does with --set acme.enabled=true"
	}
	names := make([]string, len(offered))
	for i, one := range offered {
		names[i] = one.String()
	}
	return "Set tlsIssuer to " + strings.Join(names, " or ")
}

// checkSolvers refuses an ACME issuer that has no way to prove the hosts.
func (i issuer) checkSolvers(hosts []string, onGateway bool) error {
	if i.spec.ACME == nil || i.hasSolver(func(s solver) bool { return s.DNS01 != nil }) {
		return nil
	}
	byRoute := i.hasSolver(func(s solver) bool { return s.HTTP01.GatewayHTTPRoute != nil })
	byIngress := i.hasSolver(func(s solver) bool { return s.HTTP01.Ingress != nil })
	switch {
	case slices.ContainsFunc(hosts, isWildcard):
		return fmt.Errorf("a wildcard host needs a dns01 solver, which %s lacks\nSet tlsIssuer to an issuer that has one, or list the hosts in extraHosts", i)
	case onGateway && !byRoute:
		return fmt.Errorf("%s has no solver for a Gateway\nGive it a gatewayHTTPRoute solver; if kpkg installed cert-manager before the Gateway API, `kpkg reinstall cert-manager` does", i)
	case !onGateway && !byIngress:
		return fmt.Errorf("%s has no solver for an Ingress\nGive it one, or set tlsIssuer to another issuer", i)
	}
	return nil
}
