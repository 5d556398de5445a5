package ingressfilter

import (
	"bytes"
	"encoding/json"
	"strings"
)

const classAnnotation = "kubernetes.io/ingress.class"

// ingress holds the fields of an Ingress that the plugin reads.
type ingress struct {
	Metadata metadata      `json:"metadata"`
	Spec     ingressSpec   `json:"spec"`
	Status   ingressStatus `json:"status"`
}

type metadata struct {
	Name          string            `json:"name"`
	UID           string            `json:"uid"`
	Annotations   map[string]string `json:"annotations"`
	ManagedFields []managedFields   `json:"managedFields"`
}

type managedFields struct {
	Manager     string          `json:"manager"`
	Subresource string          `json:"subresource"`
	Fields      json.RawMessage `json:"fieldsV1"`
}

type ingressSpec struct {
	ClassName      string          `json:"ingressClassName"`
	DefaultBackend json.RawMessage `json:"defaultBackend"`
	TLS            []ingressTLS    `json:"tls"`
	Rules          []ingressRule   `json:"rules"`
}

type ingressTLS struct {
	Hosts []string `json:"hosts"`
}

type ingressRule struct {
	Host string `json:"host"`
	HTTP struct {
		Paths []ingressPath `json:"paths"`
	} `json:"http"`
}

type ingressPath struct {
	Path     string `json:"path"`
	PathType string `json:"pathType"`
}

type ingressStatus struct {
	LoadBalancer struct {
		Addresses []json.RawMessage `json:"ingress"`
	} `json:"loadBalancer"`
}

// class returns the class that the Ingress names, if any. As in Traefik, the field comes before the annotation.
func (i *ingress) class() string {
	if i.Spec.ClassName != "" {
		return i.Spec.ClassName
	}
	return i.Metadata.Annotations[classAnnotation]
}

func (i *ingress) hasAddress() bool { return len(i.Status.LoadBalancer.Addresses) > 0 }

// addressManager returns the field manager that wrote the address, or "" if none is on record.
func (i *ingress) addressManager() string {
	for _, entry := range i.Metadata.ManagedFields {
		if entry.Subresource == "status" && bytes.Contains(entry.Fields, []byte(`"f:ingress"`)) {
			return entry.Manager
		}
	}
	return ""
}

// routerOption returns the annotation traefik.ingress.kubernetes.io/router.NAME. Traefik reads NAME in any case.
func (i *ingress) routerOption(name string) string {
	for key, value := range i.Metadata.Annotations {
		option, isOption := strings.CutPrefix(key, "traefik.ingress.kubernetes.io/router.")
		if isOption && strings.EqualFold(option, name) {
			return value
		}
	}
	return ""
}

// withClass returns an Ingress with spec.ingressClassName set, and all else as it was.
func withClass(object json.RawMessage, class string) (json.RawMessage, error) {
	var fields, spec map[string]json.RawMessage
	err := json.Unmarshal(object, &fields)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(fields["spec"], &spec)
	if err != nil {
		return nil, err
	}
	err = setField(spec, "ingressClassName", class)
	if err != nil {
		return nil, err
	}
	err = setField(fields, "spec", spec)
	if err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func setField(fields map[string]json.RawMessage, name string, value any) error {
	encoded, err := json.Marshal(value)
	fields[name] = json.RawMessage(encoded)
	return err
}
