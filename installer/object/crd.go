package object

// CRDSpec is the part of a CustomResourceDefinition's spec that kpkg reads.
type CRDSpec struct {
	Group string `json:"group"`
	Scope string `json:"scope"`
	Names struct {
		Kind   string `json:"kind"`
		Plural string `json:"plural"`
	} `json:"names"`
	Versions []struct {
		Name   string `json:"name"`
		Served bool   `json:"served"`
		Schema struct {
			OpenAPIV3Schema CRDSchema `json:"openAPIV3Schema"`
		} `json:"schema"`
	} `json:"versions"`
}

// CRDSchema is the structure of a custom resource or of one of its fields.
type CRDSchema struct {
	Type            string               `json:"type"`
	Required        []string             `json:"required"`
	Properties      map[string]CRDSchema `json:"properties"`
	Items           *CRDSchema           `json:"items"`
	PreserveUnknown bool                 `json:"x-kubernetes-preserve-unknown-fields"`
	// AdditionalProperties is a schema or a boolean, and Default any JSON value.
	AdditionalProperties any `json:"additionalProperties"`
	Default              any `json:"default"`
}
