package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"oras.land/oras-go/v2/errdef"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

// ParseHost returns the registry in HOST[:PORT], or in an oci:// or https:// address.
func ParseHost(text string) (string, error) {
	rest := text
	for _, scheme := range []string{Scheme, "https://", "http://"} {
		rest = strings.TrimPrefix(rest, scheme)
	}
	host, _, _ := strings.Cut(rest, "/")
	if strings.Contains(host, "@") {
		return "", errors.New("a registry's address can't hold a user name or password: give them to `kpkg login` with --username and --password-stdin")
	}
	if strings.HasSuffix(host, ":") || (orasregistry.Reference{Registry: host}).ValidateRegistry() != nil {
		return "", fmt.Errorf("%.200q is not a registry: write HOST or HOST:PORT", text)
	}
	if host == "index.docker.io" {
		return DockerHub, nil
	}
	return host, nil
}

func dockerStore() (*credentials.DynamicStore, error) {
	// As Docker does, prefer the platform's keychain if nothing is configured yet.
	store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{AllowPlaintextPut: true, DetectDefaultNativeStore: true})
	if err != nil {
		return nil, fmt.Errorf("can't read Docker's config: %w; repair it, or point DOCKER_CONFIG at another folder", err)
	}
	return store, nil
}

// Login checks a password with a registry, and stores it as `docker login` does. If no
// credential helper took it, Login returns the file that now holds it unencrypted.
func (c *Client) Login(ctx context.Context, host, username, password string) (plainFile string, err error) {
	store, err := dockerStore()
	if err != nil {
		return "", err
	}
	r := c.repositoryAt(Scheme+host, orasregistry.Reference{Registry: host})
	credential := auth.Credential{Username: username, Password: password}
	client := *r.session.http
	client.Cache, client.Credential = nil, auth.StaticCredential(host, credential)
	server := remote.Registry{RepositoryOptions: remote.RepositoryOptions{Reference: r.remote.Reference, Client: &client, PlainHTTP: r.remote.PlainHTTP}}
	switch err := server.Ping(ctx); {
	case statusOf(err) == http.StatusUnauthorized, statusOf(err) == http.StatusForbidden:
		return "", fmt.Errorf("%s refused the user name or the password%s, so nothing was stored: check both; many registries want a token as the password", host, quoteReason(err))
	case errors.Is(err, errdef.ErrNotFound):
		return "", fmt.Errorf("%s is not an OCI registry: check the address", host)
	case err != nil:
		return "", r.explain(ctx, err)
	}
	key := credentials.ServerAddressFromRegistry(host)
	if err := store.Put(ctx, key, credential); err != nil {
		return "", fmt.Errorf("the password is right, but can't be stored: %w; check credsStore and credHelpers in %s", err, store.ConfigPath())
	}
	if file, err := credentials.NewFileStore(store.ConfigPath()); err == nil {
		if stored, err := file.Get(ctx, key); err == nil && stored == credential {
			return store.ConfigPath(), nil
		}
	}
	return "", nil
}

// Logout forgets a registry's credentials, and reports whether there were any.
func Logout(ctx context.Context, host string) (bool, error) {
	store, err := dockerStore()
	if err != nil {
		return false, err
	}
	key := credentials.ServerAddressFromRegistry(host)
	// Older clients stored a host under its URL, and such an entry still counts.
	for i, spelling := range []string{key, "https://" + key, "http://" + key, "https://" + key + "/v1/", "https://" + key + "/v2/", ""} {
		stored, err := store.Get(ctx, key)
		switch {
		case err == nil && stored == auth.EmptyCredential:
			return i > 0, nil
		case err == nil && spelling != "":
			err = store.Delete(ctx, spelling)
		}
		if err != nil {
			return false, fmt.Errorf("can't remove the credentials for %s: %w; check credsStore and credHelpers in %s", host, err, store.ConfigPath())
		}
	}
	return false, fmt.Errorf("%s holds credentials for %s under another address: remove that entry by hand", store.ConfigPath(), host)
}
