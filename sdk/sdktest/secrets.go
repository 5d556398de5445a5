package sdktest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
)

const (
	defaultSecretLength = 32
	minSecretLength     = 8
	maxSecretLength     = 1024
	// minSecretText is the shortest secret that kpkg looks for inside other text.
	minSecretText = 4
)

var (
	secretNamePattern = regexp.MustCompile(`^[a-zA-Z0-9][-._a-zA-Z0-9]{0,127}$`)
	sensitiveKey      = regexp.MustCompile(`(?i)pass|secret|token|key|cred|auth|private`)
)

// Secret returns the text that stands for a generated secret in a test's objects and commands.
func Secret(name string) string { return "<secret " + name + ">" }

func (h *host) secret(call protocol.Secret) (string, error) {
	name, length := call.Name, cmp.Or(call.Length, defaultSecretLength)
	if dependent, isBinding := h.scope.dependent(); isBinding {
		name = "binding." + dependent + "." + name
	}
	if !secretNamePattern.MatchString(name) || length < minSecretLength || length > maxSecretLength {
		return "", fmt.Errorf("can't generate the secret %q: it needs a name of letters, digits and -._, and a length from %d to %d",
			name, minSecretLength, maxSecretLength)
	}
	h.in.generated.add(Secret(call.Name))
	return Secret(call.Name), nil
}

// textSet holds texts to look for inside others.
type textSet map[string]bool

func (s textSet) add(text string) {
	if len(text) >= minSecretText {
		s[text] = true
	}
}

func (s textSet) foundIn(texts ...string) bool {
	joined := strings.Join(texts, "\n")
	for text := range s {
		if strings.Contains(joined, text) {
			return true
		}
	}
	return false
}

// textsOf lists the keys and strings of a decoded value, free of JSON's escapes.
func textsOf(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			texts = append(texts, textsOf(item)...)
		}
	case map[string]any:
		for key, member := range value {
			texts = append(append(texts, key), textsOf(member)...)
		}
	}
	return texts
}

// learnSecret notes a value that no export may hold, plain or encoded.
func (in *Instance) learnSecret(value string) {
	for _, form := range []string{value, strings.TrimSpace(value), url.QueryEscape(value), url.PathEscape(value), base64.StdEncoding.EncodeToString([]byte(value))} {
		in.sensitive.add(form)
	}
}

// learnSecretData learns a Secret's values: all, or only those whose keys sound sensitive.
func (in *Instance) learnSecretData(secret json.RawMessage, all bool) {
	var data map[string][]byte
	var text map[string]string
	// Either may be absent.
	_, _ = json.Unmarshal(field(secret, "data"), &data), json.Unmarshal(field(secret, "stringData"), &text)
	learn := func(key, value string) {
		if all || sensitiveKey.MatchString(key) {
			in.learnSecret(value)
		}
	}
	for key, value := range data {
		learn(key, string(value))
	}
	for key, value := range text {
		learn(key, value)
	}
}

// learnSettings finds the secret values in the config, and the Secrets that it and the manifest give to the package.
func (h *host) learnSettings() {
	in := h.in
	var root setting
	_ = json.Unmarshal(in.description.Schema, &root) // resolve has read it
	root.walk(decode(in.config), func(s setting, text string) {
		if s.Secret {
			in.learnSecret(text)
		}
		if s.SecretName {
			h.givenSecrets = append(h.givenSecrets, text)
		}
	})
	if in.Manifest != nil {
		h.givenSecrets = append(h.givenSecrets, in.Manifest.Permissions.Secrets...)
	}
	for _, name := range h.givenSecrets {
		in.learnSecretData(in.objects[objectID{kind: kindSecret, namespace: in.Namespace, name: name}].data, true)
	}
}

// secretGiven reports whether the user, a binding or the permissions hand the package a Secret that it doesn't own.
func (h *host) secretGiven(id objectID) bool {
	manifest := h.in.Manifest
	if id.groupKind() != kindSecret || id.isRecord() {
		return false
	}
	named := id.namespace == h.in.Namespace && slices.Contains(h.givenSecrets, id.name)
	readsAll := manifest != nil && manifest.ClusterScoped && id.isAmong(manifest.Permissions.Read)
	return named || readsAll
}

// mayReveal reports whether the program may see an object that exists.
func (h *host) mayReveal(id objectID) bool {
	if id.isRecord() || id.groupKind() != kindSecret {
		return !id.isRecord()
	}
	live, given := h.in.objects[id], h.secretGiven(id)
	h.in.learnSecretData(live.data, given)
	return given || !live.foreign || h.in.Manifest == nil
}

func secretRefusal(user, name string) error {
	return fmt.Errorf("%s the Secret %s, which the package neither owns nor was given\nA package gets a Secret through a setting that is marked as a Secret's name, or by permissions: {secrets: [%s]}", user, name, name)
}

// borrowing is a use of a Secret or a service account that is refused unless the run goes on to apply it.
type borrowing struct {
	id      objectID
	refusal error
}

func (h *host) noteBorrowed(id objectID, before, after object) error {
	if !h.in.isConfined() {
		return nil
	}
	uses, err := borrowedBy(id, after)
	earlier, _ := borrowedBy(id, before) // what was malformed used nothing
	for _, used := range uses {
		own := h.in.exists(used) && !h.in.objects[used].foreign
		if own || h.secretGiven(used) || slices.Contains(earlier, used) {
			continue
		}
		refusal := secretRefusal(id.String()+" uses", used.name)
		if used.kind != kindSecret {
			refusal = fmt.Errorf("%s is refused: it would be filled with the token of %s, which the package doesn't own", id, used)
		}
		h.borrowed = append(h.borrowed, borrowing{used, refusal})
	}
	return err
}

// settleBorrowed refuses, at the end of a run, the first use of what is surely not the instance's.
func (h *host) settleBorrowed() error {
	// A binding may make Secrets that its exports don't name.
	mayBeOwn := h.in.hasUnreadYAML || h.in.hasUnseenPast || h.bound
	for _, use := range h.borrowed {
		unaccounted := !h.applied[use.id] && !h.in.inYAML[use.id] && !mayBeOwn
		if unaccounted || h.in.objects[use.id].foreign {
			return use.refusal
		}
	}
	return nil
}

// borrowedBy lists the Secrets, and the service accounts' tokens, that an object gets at.
func borrowedBy(id objectID, o object) ([]objectID, error) {
	if account := o.meta.Annotations["kubernetes.io/service-account.name"]; account != "" && id.groupKind() == kindSecret {
		return []objectID{{kind: "ServiceAccount", namespace: id.namespace, name: account}}, nil
	}
	data := podSpecOf(id, o.data)
	if data == nil {
		return nil, nil
	}
	var spec podSpec
	if err := json.Unmarshal(data, &spec); err != nil {
		return nil, fmt.Errorf("%s has a malformed pod template: %w", id, err)
	}
	var ids []objectID
	for _, ref := range spec.secretRefs() {
		if ref != nil && *ref != (secretRef{}) {
			ids = append(ids, objectID{kind: kindSecret, namespace: id.namespace, name: cmp.Or(ref.Name, ref.SecretName)})
		}
	}
	return ids, nil
}

func podSpecOf(id objectID, data json.RawMessage) json.RawMessage {
	switch id.groupKind() {
	case "Pod":
		return field(data, "spec")
	case "CronJob.batch":
		return field(data, "spec", "jobTemplate", "spec", "template", "spec")
	case "PodTemplate":
		return field(data, "template", "spec")
	}
	// The built-in workloads agree on this place, and so do most custom ones.
	if spec := field(data, "spec", "template", "spec"); field(spec, "containers") != nil {
		return spec
	}
	return nil
}

type secretRef struct{ Name, SecretName string }

// podSpec is where a pod names Secrets. Pull secrets are left out: the kubelet doesn't show them to the pod.
type podSpec struct {
	InitContainers, Containers, EphemeralContainers []struct {
		Env []struct {
			ValueFrom struct{ SecretKeyRef *secretRef }
		}
		EnvFrom []struct{ SecretRef *secretRef }
	}
	Volumes []struct {
		Secret, AzureFile *secretRef
		Projected         struct{ Sources []struct{ Secret *secretRef } }
		CSI               struct{ NodePublishSecretRef *secretRef }

		CephFS, Cinder, FlexVolume, ISCSI, RBD, ScaleIO, StorageOS struct{ SecretRef *secretRef }
	}
}

// secretRefs has nil for each place that names no Secret.
func (spec podSpec) secretRefs() (refs []*secretRef) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers, spec.EphemeralContainers) {
		for _, variable := range container.Env {
			refs = append(refs, variable.ValueFrom.SecretKeyRef)
		}
		for _, source := range container.EnvFrom {
			refs = append(refs, source.SecretRef)
		}
	}
	for _, v := range spec.Volumes {
		refs = append(refs, v.Secret, v.AzureFile, v.CSI.NodePublishSecretRef, v.CephFS.SecretRef, v.Cinder.SecretRef,
			v.FlexVolume.SecretRef, v.ISCSI.SecretRef, v.RBD.SecretRef, v.ScaleIO.SecretRef, v.StorageOS.SecretRef)
		for _, source := range v.Projected.Sources {
			refs = append(refs, source.Secret)
		}
	}
	return refs
}
