package faultproxy

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"sync"

	storagev1 "k8s.io/api/storage/v1"
)

var (
	serviceProxyPath = regexp.MustCompile(`^/api/v1/namespaces/[^/]+/services/[^/]+/proxy(/|$)`)
	kubeletPath      = regexp.MustCompile(`^/api/v1/namespaces/[^/]+/pods/[^/]+/(exec|portforward|log)$`)
)

// Quirk returns an interceptor that imitates one trait of managed clusters, or nil if there is none of that name.
func Quirk(name string) Interceptor {
	const unreachable = "error trying to reach service: "
	refuse := func(code int, message string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { Refuse(w, code, "%s", message) }
	}
	switch name {
	case "proxy-503":
		return answer(serviceProxyPath, refuse(http.StatusServiceUnavailable, unreachable+"dial tcp 10.0.0.7:8080: i/o timeout"))
	case "proxy-mtls":
		return answer(serviceProxyPath, refuse(http.StatusServiceUnavailable, unreachable+"read tcp 10.0.0.1:40000->10.0.0.7:8080: read: connection reset by peer"))
	case "proxy-502":
		return answer(serviceProxyPath, BadGateway.answer)
	case "proxy-drop":
		return answer(serviceProxyPath, Reset.answer)
	case "proxy-hang":
		return answer(serviceProxyPath, BlackHole.answer)
	case "kubelet-down":
		return answer(kubeletPath, refuse(http.StatusInternalServerError, "error dialing backend: No agent available"))
	case "kubelet-hang":
		return answer(kubeletPath, BlackHole.answer)
	case "no-websockets":
		return refuseWebSockets
	case "busy-quota":
		return busyQuota()
	case "no-default-class":
		return hideDefaultClass
	}
	return nil
}

// Chain returns an interceptor that gives a request to each of several in turn.
func Chain(interceptors ...Interceptor) Interceptor {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if len(interceptors) == 0 {
			server.ServeHTTP(w, r)
			return
		}
		rest := Chain(interceptors[1:]...)
		interceptors[0](w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { rest(w, r, server) }))
	}
}

func answer(paths *regexp.Regexp, handler http.HandlerFunc) Interceptor {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if paths.MatchString(r.URL.Path) {
			server = handler
		}
		server.ServeHTTP(w, r)
	}
}

func refuseWebSockets(w http.ResponseWriter, r *http.Request, server http.Handler) {
	if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		http.Error(w, "no WebSockets", http.StatusBadRequest)
		return
	}
	server.ServeHTTP(w, r)
}

// busyQuota refuses every other attempt at each write and dry run, as admission does when it loses the race for a quota's status.
func busyQuota() Interceptor {
	var mu sync.Mutex
	refusedLast := map[string]bool{}
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		key := r.Method + " " + r.URL.String()
		mu.Lock()
		refuses := (IsWrite(r) || r.URL.Query().Has("dryRun")) && !refusedLast[key]
		refusedLast[key] = refuses
		mu.Unlock()
		if !refuses {
			server.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		Refuse(w, http.StatusConflict, `Operation cannot be fulfilled on resourcequotas "gke-resource-quotas": `+
			"the object has been modified; please apply your changes to the latest version and try again")
	}
}

// hideDefaultClass takes the annotations off the listed storage classes. Admission still fills in the default.
func hideDefaultClass(w http.ResponseWriter, r *http.Request, server http.Handler) {
	if path.Base(r.URL.Path) != "storageclasses" {
		server.ServeHTTP(w, r)
		return
	}
	reply := httptest.NewRecorder()
	server.ServeHTTP(reply, r)
	var classes storagev1.StorageClassList
	if reply.Code != http.StatusOK || json.Unmarshal(reply.Body.Bytes(), &classes) != nil {
		Refuse(w, reply.Code, "%s", reply.Body)
		return
	}
	for i := range classes.Items {
		classes.Items[i].Annotations = nil
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(classes) // the client may be gone
}
