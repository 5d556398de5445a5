package classic

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"helm.sh/helm/v4/pkg/helmpath"
	"sigs.k8s.io/yaml"
)

// Known is a repository that the user's Helm has.
type Known struct {
	Name, Address string
	Access
}

// HelmRepositories reads Helm's repositories.yaml, and never writes it. It leaves out those that need a plugin, such as s3://.
func HelmRepositories() ([]Known, error) {
	path := cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var file struct {
		Repositories []struct {
			Name, URL, Username, Password string
			CAFile, CertFile, KeyFile     string
			SkipTLSVerify                 bool `json:"insecure_skip_tls_verify"`
			PassCredentials               bool `json:"pass_credentials_all"`
		}
	}
	if err == nil && yaml.Unmarshal(data, &file) != nil {
		err = errors.New("it is not valid") // the parser's message may quote a password
	}
	if err != nil {
		return nil, fmt.Errorf("can't read Helm's repositories from %s: %w", path, err)
	}
	var known []Known
	for _, r := range file.Repositories {
		u, err := url.Parse(r.URL)
		if err != nil || !strings.HasPrefix(u.Scheme, "http") {
			continue
		}
		if password, inURL := u.User.Password(); inURL && r.Username == "" {
			r.Username, r.Password = u.User.Username(), password
		}
		u.User = nil
		if address, err := CleanAddress(u.String()); err == nil {
			known = append(known, Known{r.Name, address, Access{r.Username, r.Password, r.PassCredentials, r.CAFile, r.CertFile, r.KeyFile, r.SkipTLSVerify}})
		}
	}
	return known, nil
}
