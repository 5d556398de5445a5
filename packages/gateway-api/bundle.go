package main

import (
	"fmt"
	"io/fs"
	"path"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
)

// policyFile has the admission policy and its binding. Each other file is a CRD, and is called GROUP_PLURAL.yaml.
const policyFile = group + "_vap_safeupgrades.yaml"

// annotationsLine is where each CRD's metadata opens. The files are edited as text, as a YAML library would be most of the program.
const annotationsLine = "\nmetadata:\n  annotations:\n"

// addedAnnotations has kpkg migrate stored objects. It also keeps a chart that had the CRDs from deleting them, and so
// every route, when it is upgraded to do without them.
const addedAnnotations = "    " + protocol.MigrateStorageAnnotation + `: "true"` + "\n    " + protocol.HelmPolicyAnnotation + ": keep\n"

// bundle is upstream's files for one channel.
type bundle struct {
	// names holds those of the definitions.
	names       []string
	definitions []sdk.YAML
	policy      sdk.YAML
}

func readBundle(files fs.FS, channel string) (bundle, error) {
	var b bundle
	folder := path.Join("upstream", channel)
	entries, err := fs.ReadDir(files, folder)
	if err != nil {
		return b, fmt.Errorf("the package was built without upstream's files: %w", err)
	}
	for _, entry := range entries {
		content, err := fs.ReadFile(files, path.Join(folder, entry.Name()))
		if err != nil {
			return b, err
		}
		if entry.Name() == policyFile {
			b.policy = sdk.YAML(content)
			continue
		}
		apiGroup, plural, _ := strings.Cut(strings.TrimSuffix(entry.Name(), ".yaml"), "_")
		head, rest, found := strings.Cut(string(content), annotationsLine)
		if !found {
			return b, fmt.Errorf("upstream's %s has no annotations where they were expected", entry.Name())
		}
		b.names = append(b.names, plural+"."+apiGroup)
		b.definitions = append(b.definitions, sdk.YAML(head+annotationsLine+addedAnnotations+rest))
	}
	return b, nil
}
