package registry

import (
	"errors"
	"fmt"
	"strings"

	orasregistry "oras.land/oras-go/v2/registry"
)

// Scheme starts the address of anything in a registry.
const Scheme = "oci://"

// DockerHub is the host of Docker Hub, as names of images have it.
const DockerHub = "docker.io"

// ValidateAddress checks a package's address, oci://host/path/name.
func ValidateAddress(address string) error {
	_, err := parseAddress(address)
	return err
}

func parseAddress(address string) (orasregistry.Reference, error) {
	rest, ok := strings.CutPrefix(address, Scheme)
	if host, _, _ := strings.Cut(rest, "/"); ok && strings.Contains(host, "@") {
		return orasregistry.Reference{}, errors.New("an oci:// address can't hold a user name or password: use `kpkg login`")
	}
	ref, err := orasregistry.ParseReference(rest)
	if !ok || err != nil {
		return ref, fmt.Errorf("%.200q is not a package's address: write oci://HOST/PATH/NAME, in lower case", address)
	}
	if ref.Reference != "" {
		return ref, fmt.Errorf("%s has a tag: ask for a version as %s%s/%s@VERSION", address, Scheme, ref.Registry, ref.Repository)
	}
	return ref, nil
}

// CleanRepository checks a repository's address, and returns it as it is compared.
func CleanRepository(address string) (string, error) {
	rest, ok := strings.CutPrefix(address, Scheme)
	host, below, _ := strings.Cut(strings.TrimRight(rest, "/"), "/")
	if strings.Contains(host, "@") {
		return "", errors.New("an oci:// address can't hold a user name or password: use `kpkg login`")
	}
	clean := strings.TrimSuffix(Scheme+strings.TrimSuffix(strings.ToLower(host), ":443")+"/"+below, "/")
	if !ok || ValidateAddress(clean+"/"+IndexName) != nil {
		return "", fmt.Errorf("%.200q is not a repository's address: write oci://HOST/PATH, in lower case and with no tag", address)
	}
	return clean, nil
}
