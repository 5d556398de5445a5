package wrap

import (
	"bytes"
	"encoding/base64"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/object"
)

// shortestTelling is the length from which a Secret's value is looked for in other objects. Shorter ones are there by chance.
const shortestTelling = 12

// Secret is a Secret without its values.
type Secret struct {
	// Setting is its key in the setting "secrets": its name or, if two share that, NAMESPACE/NAME.
	Setting               string
	Name, Namespace, Type string
	Labels, Annotations   map[string]string
	Immutable             bool
	// Keys had values, and Blank had none.
	Keys, Blank []string
}

// withholdSecrets moves to p.Secrets those whose values stay out of the source, and returns the other objects.
func (p *Package) withholdSecrets(objects []*manifest, options Options) ([]*manifest, error) {
	values := map[*manifest]map[string][]byte{}
	var withheld, exposed []*manifest
	names := map[string]int{}
	for _, o := range objects {
		if o.kind() != object.KindSecret {
			continue
		}
		data, err := o.secretData()
		switch {
		case err != nil:
			return nil, err
		case options.KeepSecrets || len(slices.Concat(slices.Collect(maps.Values(data))...)) == 0:
		case options.OmitSecrets || o.helm || o.live:
			values[o], withheld = data, append(withheld, o)
			names[o.GetName()]++
		default:
			exposed = append(exposed, o)
		}
	}
	p.noteAbout(exposed, "the source and the built package hold the values of %s; --omit-secrets leaves them out")
	p.noteAbout(withheld, "left out the values of %s: an install takes them from the setting `secrets`, else from the cluster; --keep-secrets keeps them")
	objects = slices.DeleteFunc(objects, func(o *manifest) bool { return values[o] != nil })
	for _, o := range withheld {
		secret := Secret{
			Setting: o.GetName(), Name: o.GetName(), Namespace: o.GetNamespace(), Labels: o.GetLabels(), Annotations: o.GetAnnotations(),
			Type: object.Field[string](o.Object, "type"), Immutable: object.Field[bool](o.Object, "immutable"),
		}
		if names[secret.Name] > 1 && secret.Namespace != "" {
			secret.Setting = secret.Namespace + "/" + secret.Name
		}
		for _, key := range slices.Sorted(maps.Keys(values[o])) {
			value := values[o][key]
			if len(value) == 0 {
				secret.Blank = append(secret.Blank, key)
				continue
			}
			secret.Keys = append(secret.Keys, key)
			if len(value) < shortestTelling {
				continue
			}
			if i := slices.IndexFunc(objects, func(other *manifest) bool { return bytes.Contains(other.source.JSON, value) }); i >= 0 {
				p.note("the value of %s in %s also stands in %s, and so in the source", key, o, objects[i])
			}
		}
		p.Secrets = append(p.Secrets, secret)
	}
	return objects, nil
}

func (o *manifest) secretData() (map[string][]byte, error) {
	encoded, _, dataErr := unstructured.NestedNullCoercingStringMap(o.Object.Object, "data")
	text, _, textErr := unstructured.NestedNullCoercingStringMap(o.Object.Object, "stringData")
	if dataErr != nil || textErr != nil {
		return nil, o.source.Errorf("%s: data and stringData must map keys to strings: quote numbers and booleans", o)
	}
	data := map[string][]byte{}
	for key, value := range encoded {
		var err error
		data[key], err = base64.StdEncoding.DecodeString(value)
		if err != nil {
			return nil, o.source.Errorf("%s: data.%s is not base64: use stringData for plain text", o, key)
		}
	}
	for key, value := range text {
		data[key] = []byte(value)
	}
	return data, nil
}
