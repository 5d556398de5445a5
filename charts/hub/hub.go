// Package hub searches Artifact Hub for charts.
package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// DefaultAddress is the public Artifact Hub.
const DefaultAddress = "https://artifacthub.io"

const (
	// mostResults is the largest page that the API gives.
	mostResults    = 60
	kindHelmChart  = "0"
	maxAnswerBytes = 8 << 20
	timeout        = 30 * time.Second
)

// Chart is one that the hub lists.
type Chart struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Package is what `kpkg install` takes.
	Package string `json:"package"`
	Summary string `json:"summary"`
	// Official says that the publisher makes the software itself, and Verified that they own the repository.
	Official bool `json:"official"`
	Verified bool `json:"verified"`
}

// Search returns the best matches, and how many there are in all.
func Search(ctx context.Context, address, text string) (charts []Chart, total int, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	query := url.Values{"ts_query_web": {text}, "kind": {kindHelmChart}, "limit": {strconv.Itoa(mostResults)}, "offset": {"0"}, "facets": {"false"}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(address, "/")+"/api/v1/packages/search?"+query.Encode(), nil)
	if err != nil {
		return nil, 0, fmt.Errorf("%q is not the address of an Artifact Hub: write https://HOST", address)
	}
	request.Header.Set("User-Agent", "kpkg")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, 0, fmt.Errorf("can't reach Artifact Hub: %w; check your network, then try again", err)
	}
	defer func() { _ = response.Body.Close() }() // only read
	if response.StatusCode != http.StatusOK {
		return nil, 0, fmt.Errorf("the Artifact Hub at %s answered %d %s: try again later", address, response.StatusCode, http.StatusText(response.StatusCode))
	}
	var answer struct {
		Packages []struct {
			Name, Version, Description string
			Official                   bool
			Repository                 struct {
				URL      string
				Official bool
				Verified bool `json:"verified_publisher"`
			}
		}
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer); err != nil {
		return nil, 0, fmt.Errorf("%s doesn't answer as Artifact Hub does: %w", address, err)
	}
	charts = []Chart{}
	for _, p := range answer.Packages {
		// The hub has each chart of a registry as a repository of its own.
		source := strings.TrimRight(p.Repository.URL, "/")
		if !strings.HasPrefix(source, "oci://") {
			source += "/" + p.Name
		}
		summary, _, _ := strings.Cut(p.Description, "\n")
		charts = append(charts, Chart{p.Name, p.Version, source, summary, p.Official || p.Repository.Official, p.Repository.Verified})
	}
	total, _ = strconv.Atoi(response.Header.Get("Pagination-Total-Count")) // without it, this page is all
	return charts, max(total, len(charts)), nil
}
