package operate

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"kpkg.dev/kpkg/installer/object"
)

// Port is a TCP port of one of an instance's Services.
type Port struct {
	Service *corev1.Service
	corev1.ServicePort
}

func (p Port) String() string {
	text := fmt.Sprintf("Service/%s port %d", p.Service.Name, p.Port)
	if p.Name != "" {
		text += " (" + p.Name + ")"
	}
	return text
}

var (
	// machinePort matches the names of ports and Services that are not for people.
	machinePort = regexp.MustCompile(`(^|-)(metrics|exporter|prometheus|webhook|health|healthz|probe|gossip|memberlist|epmd|dist)(-|$)`)
	webPort     = regexp.MustCompile(`(^|-)(http|web|www|ui|console|dashboard|management|s3)(-|$)`)
	securePort  = regexp.MustCompile(`(^|-)(https|websecure)(-|$)`)
)

// Scheme returns http or https, or "" if nothing says that the port speaks either.
func (p Port) Scheme() string {
	names := []string{ptr.Deref(p.AppProtocol, ""), p.Name, p.TargetPort.StrVal}
	switch {
	case slices.ContainsFunc(names, securePort.MatchString), p.Port == 443, p.Port == 8443:
		return "https"
	case slices.ContainsFunc(names, webPort.MatchString), p.Port == 80, p.Port == 8080:
		return "http"
	}
	return ""
}

// AddressAt returns the URL, or else HOST:PORT, at which a client finds what is behind the port.
func (p Port) AddressAt(host string, port int) string {
	address := net.JoinHostPort(host, strconv.Itoa(port))
	if p.Scheme() == "" {
		return address
	}
	return p.Scheme() + "://" + address
}

// Ports returns the ports that lead to pods, the one that a user most likely wants first.
func (a *App) Ports(ctx context.Context) ([]Port, error) {
	services, err := a.Objects(ctx, object.Services)
	var ports []Port
	for _, obj := range services {
		service := new(object.Field[corev1.Service](obj))
		if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
			continue
		}
		for _, port := range service.Spec.Ports {
			if cmp.Or(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
				ports = append(ports, Port{service, port})
			}
		}
	}
	isForPeople := func(p Port) bool {
		// An app that is named prometheus or metrics-server is no side issue of itself.
		role := strings.NewReplacer(a.Name(), "", a.packageName(), "")
		return !machinePort.MatchString(role.Replace(p.Name)) && !machinePort.MatchString(role.Replace(p.Service.Name))
	}
	prominence := func(p Port) int { return a.Prominence(object.Services.ID(p.Service.Namespace, p.Service.Name)) }
	slices.SortStableFunc(ports, func(x, y Port) int {
		return cmp.Or(
			trueFirst(isForPeople(x), isForPeople(y)),
			cmp.Compare(prominence(x), prominence(y)),
			trueFirst(x.Service.Spec.ClusterIP != corev1.ClusterIPNone, y.Service.Spec.ClusterIP != corev1.ClusterIPNone),
			trueFirst(x.Scheme() == "http", y.Scheme() == "http"),
			trueFirst(x.Scheme() == "https", y.Scheme() == "https"),
		)
	})
	return ports, err
}

// ChoosePort returns the best port of a Service and with a name or number, either of which may be empty, and the other such ports.
func (a *App) ChoosePort(ctx context.Context, service, port string) (Port, []Port, error) {
	all, err := a.Ports(ctx)
	if err != nil {
		return Port{}, nil, err
	}
	if len(all) == 0 {
		return Port{}, nil, fmt.Errorf("%s has no Service with a TCP port that leads to pods\nSee what it has with `%s`", a.Name(), a.Command("status"))
	}
	var chosen []Port
	var serviceNames, portNames []string
	for _, candidate := range all {
		serviceNames = append(serviceNames, candidate.Service.Name)
		if service != "" && service != candidate.Service.Name {
			continue
		}
		portNames = append(portNames, candidate.String())
		if port == "" || port == candidate.Name || port == strconv.Itoa(int(candidate.Port)) {
			chosen = append(chosen, candidate)
		}
	}
	switch {
	case len(chosen) > 0:
		return chosen[0], chosen[1:], nil
	case len(portNames) == 0:
		return Port{}, nil, a.unknownError("Service", service, serviceNames)
	}
	return Port{}, nil, a.unknownError("port", port, portNames)
}
