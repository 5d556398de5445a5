package ingressfilter

import (
	"encoding/json"
	"fmt"
	"net/http"
)

const (
	defaultAnnotation = "ingressclass.kubernetes.io/is-default-class"
	// plainTraefikManager is the field manager of any Traefik that runs without this plugin.
	plainTraefikManager = "traefik"
)

// claims reports whether Traefik should serve an Ingress that names no class. It is asked again at each change
// to the Ingress, so another controller takes one over just by writing its own address.
func (p *proxy) claims(request *http.Request, classless *ingress) (bool, error) {
	if !p.config.Classless {
		return false, nil
	}
	inherited := false
	for _, uid := range p.config.Inherited {
		inherited = inherited || uid == classless.Metadata.UID
	}
	if classless.hasAddress() {
		manager := classless.addressManager()
		fromEarlierRelease := inherited && manager == plainTraefikManager
		return manager == p.config.FieldManager || fromEarlierRelease, nil
	}
	if inherited {
		return true, nil
	}
	return p.isOnlyDefault(request)
}

type ingressClassList struct {
	Items []struct {
		Metadata metadata `json:"metadata"`
	} `json:"items"`
}

// isOnlyDefault asks the cluster each time, as an administrator may move the default long after the install.
func (p *proxy) isOnlyDefault(request *http.Request) (bool, error) {
	response, err := p.api.getJSON(request, "/apis/networking.k8s.io/v1/ingressclasses", nil)
	if err != nil {
		return false, fmt.Errorf("list IngressClasses: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return false, fmt.Errorf("list IngressClasses: the API server answered %s", response.Status)
	}
	var classes ingressClassList
	err = json.NewDecoder(response.Body).Decode(&classes)
	if err != nil {
		return false, fmt.Errorf("list IngressClasses: %w", err)
	}
	var defaults []string
	for _, class := range classes.Items {
		if class.Metadata.Annotations[defaultAnnotation] == "true" {
			defaults = append(defaults, class.Metadata.Name)
		}
	}
	return len(defaults) == 1 && defaults[0] == p.config.Class, nil
}
