package crds

import (
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/object"
)

// WithoutDescriptions returns a CRD without the descriptions of its schemas' fields, which are most of a large one.
// The server judges it as it would the whole, so a description stays wherever it may be a fault.
// The result shares with crd what is the same.
func WithoutDescriptions(crd *object.Object) *object.Object {
	eachVersion := func(value any) any {
		versions, isList := value.([]any)
		if !isList {
			return value
		}
		versions = slices.Clone(versions)
		for i, version := range versions {
			versions[i] = replace(version, undescribedRoot, "schema", "openAPIV3Schema")
		}
		return versions
	}
	fields, _ := replace(crd.Object, eachVersion, "spec", "versions").(map[string]any)
	return &object.Object{Object: fields}
}

// undescribedRoot leaves the schema of metadata as it is, since that may not have a description.
func undescribedRoot(schema any) any {
	root, _ := schema.(map[string]any)
	properties, _ := root["properties"].(map[string]any)
	return replace(undescribed(schema), func(any) any { return properties["metadata"] }, "properties", "metadata")
}

// undescribed doesn't enter allOf, anyOf, oneOf and not, where a description is forbidden.
func undescribed(schema any) any {
	keywords, isMap := schema.(map[string]any)
	if !isMap {
		return schema
	}
	keywords = maps.Clone(keywords)
	if _, isText := keywords["description"].(string); isText {
		delete(keywords, "description")
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		if inner, has := keywords[keyword]; has {
			keywords[keyword] = undescribed(inner)
		}
	}
	if properties, has := keywords["properties"].(map[string]any); has {
		properties = maps.Clone(properties)
		for name, property := range properties {
			properties[name] = undescribed(property)
		}
		keywords["properties"] = properties
	}
	return keywords
}

// replace returns a JSON value with a change made at a path, if there is anything there. It leaves its argument as it is.
func replace(value any, change func(any) any, path ...string) any {
	if len(path) == 0 {
		return change(value)
	}
	fields, _ := value.(map[string]any)
	inner, has := fields[path[0]]
	if !has {
		return value
	}
	fields = maps.Clone(fields)
	fields[path[0]] = replace(inner, change, path[1:]...)
	return fields
}
