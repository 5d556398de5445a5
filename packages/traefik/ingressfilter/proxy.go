package ingressfilter

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
)

// proxy stands between Traefik's Ingress provider and the API server.
type proxy struct {
	config      *Config
	api         *apiServer
	redirects   *redirects
	passThrough *httputil.ReverseProxy
}

func newProxy(config *Config, api *apiServer, redirects *redirects) *proxy {
	passThrough := httputil.NewSingleHostReverseProxy(api.address)
	passThrough.Transport = api.transport
	return &proxy{config: config, api: api, redirects: redirects, passThrough: passThrough}
}

func (p *proxy) serve(w http.ResponseWriter, request *http.Request) {
	inGroup := strings.HasPrefix(request.URL.Path, "/apis/networking.k8s.io/")
	if inGroup && request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/ingresses") {
		p.serveIngresses(w, request)
		return
	}
	if inGroup && request.Method == http.MethodPut {
		// Every Traefik has the same field manager by default. Our own name tells our addresses from theirs.
		query := request.URL.Query()
		query.Set("fieldManager", p.config.FieldManager)
		request.URL.RawQuery = query.Encode()
	}
	request.Host = p.api.address.Host
	p.passThrough.ServeHTTP(w, request)
}

// serveIngresses answers a list or a watch. After any failure, Traefik's informer asks again for what it has missed.
func (p *proxy) serveIngresses(w http.ResponseWriter, request *http.Request) {
	// Only a whole list shows which Ingresses were deleted while nothing watched. A client that is refused
	// a streaming list falls back on a plain one, and must accept more items than its limit.
	query := request.URL.Query()
	if query.Get("sendInitialEvents") == "true" {
		http.Error(w, "streaming lists of Ingresses are not supported", http.StatusBadRequest)
		return
	}
	query.Del("limit")
	response, err := p.api.getJSON(request, request.URL.Path, query)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = response.Body.Close() }()
	w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	switch {
	case response.StatusCode != http.StatusOK:
		w.WriteHeader(response.StatusCode)
		_, err = io.Copy(w, response.Body)
	case query.Get("watch") == "true":
		err = p.relayWatch(w, request, json.NewDecoder(response.Body))
	default:
		err = p.relayList(w, request, json.NewDecoder(response.Body))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}
	if err != nil && request.Context().Err() == nil {
		logError(fmt.Errorf("relay Ingresses: %w", err))
	}
}

type objectList struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   json.RawMessage   `json:"metadata"`
	Items      []json.RawMessage `json:"items"`
}

func (p *proxy) relayList(w http.ResponseWriter, request *http.Request, from *json.Decoder) error {
	var list objectList
	err := from.Decode(&list)
	if err != nil {
		return err
	}
	byIngress := map[string][]redirect{}
	for i, item := range list.Items {
		seen, err := p.review(request, item)
		if err != nil {
			return err
		}
		list.Items[i] = seen.object
		byIngress[seen.uid] = seen.redirects
	}
	p.redirects.replaceAll(byIngress)
	return json.NewEncoder(w).Encode(&list)
}

type watchEvent struct {
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

func (p *proxy) relayWatch(w http.ResponseWriter, request *http.Request, from *json.Decoder) error {
	for {
		// The first flush sends the headers, which the client waits for.
		err := http.NewResponseController(w).Flush()
		if err != nil || !from.More() {
			return err
		}
		var event watchEvent
		err = from.Decode(&event)
		if err != nil {
			return err
		}
		holdsIngress := event.Type != "BOOKMARK" && event.Type != "ERROR"
		if holdsIngress {
			seen, err := p.review(request, event.Object)
			if err != nil {
				return err
			}
			if event.Type == "DELETED" {
				seen.redirects = nil
			}
			p.redirects.replace(seen.uid, seen.redirects)
			event.Object = seen.object
		}
		err = json.NewEncoder(w).Encode(&event)
		if err != nil {
			return err
		}
	}
}

// reviewed is an Ingress as Traefik is to see it, with the redirects that go with it.
type reviewed struct {
	uid       string
	object    json.RawMessage
	redirects []redirect
}

func (p *proxy) review(request *http.Request, object json.RawMessage) (*reviewed, error) {
	parsed := &ingress{}
	err := json.Unmarshal(object, parsed)
	if err != nil {
		return nil, err
	}
	result := &reviewed{uid: parsed.Metadata.UID, object: object}
	served := parsed.class() == p.config.Class
	if parsed.class() == "" {
		served, err = p.claims(request, parsed)
		if served {
			result.object, err = withClass(object, p.config.Class)
		}
	}
	if served {
		result.redirects = redirectsOf(parsed)
	}
	return result, err
}
