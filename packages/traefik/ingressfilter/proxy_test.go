package ingressfilter

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

const ingresses = "/apis/networking.k8s.io/v1/ingresses"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lab is a proxy in front of a mock of the API server.
type lab struct {
	proxy *proxy
	// defaults names the default IngressClasses. If it is nil, they may not be listed.
	defaults []string
	// body answers any other request, whose URL is then in asked.
	body      string
	asked     *url.URL
	published chan string
}

func newLab(t *testing.T) *lab {
	l := &lab{defaults: []string{"edge"}, published: make(chan string, 10)}
	server := httptest.NewServer(http.HandlerFunc(l.answer))
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	must(t, err)
	config := &Config{Class: "edge", FieldManager: "ours", Classless: true, Inherited: []string{"inherited"}}
	publish := func(configuration json.RawMessage) { l.published <- string(configuration) }
	l.proxy = newProxy(config, &apiServer{address: address, transport: &http.Transport{}}, newRedirects(publish, 10*time.Millisecond))
	return l
}

func (l *lab) answer(w http.ResponseWriter, request *http.Request) {
	wantsClasses := strings.HasSuffix(request.URL.Path, "/ingressclasses")
	switch {
	case request.Header.Get("Authorization") != "Bearer token":
		w.WriteHeader(http.StatusUnauthorized)
	case !wantsClasses:
		l.asked = request.URL
		fmt.Fprint(w, l.body)
	case l.defaults == nil:
		w.WriteHeader(http.StatusForbidden)
	default:
		items := []string{`{"metadata": {"name": "plain"}}`}
		for _, name := range l.defaults {
			items = append(items, fmt.Sprintf(`{"metadata": {"name": %q, "annotations": {%q: "true"}}}`, name, defaultAnnotation))
		}
		fmt.Fprintf(w, `{"items": [%s]}`, strings.Join(items, ","))
	}
}

// send makes a request as Traefik does, which the API server answers with body.
func (l *lab) send(method, target, body string) *httptest.ResponseRecorder {
	l.body = body
	request, response := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer token")
	l.proxy.serve(response, request)
	return response
}

// object is an Ingress with TLS for the host UID.test. With a manager it has an address.
func object(uid, class, annotation, manager string) string {
	addresses := "[]"
	if manager != "" {
		addresses = `[{"ip": "192.0.2.1"}]`
	}
	return fmt.Sprintf(`{"metadata": {"uid": %q, "annotations": {%q: %q}, "managedFields": [
			{"manager": "kubectl", "fieldsV1": {"f:spec": {}}},
			{"manager": %q, "subresource": "status", "fieldsV1": {"f:status": {"f:loadBalancer": {"f:ingress": {}}}}}]},
		"spec": {"ingressClassName": %q, "tls": [{}], "rules": [{"host": "%[1]s.test", "http": {"paths": [{}]}}]},
		"status": {"loadBalancer": {"ingress": %[6]s}}}`, uid, classAnnotation, annotation, manager, class, addresses)
}

func listOf(objects ...string) string { return `{"items": [` + strings.Join(objects, ",") + `]}` }

func eventOf(kind, object string) string {
	return fmt.Sprintf(`{"type": %q, "object": %s}`, kind, object)
}

func TestWhichIngressesTraefikSeesAsItsOwn(t *testing.T) {
	us, them := []string{"edge"}, []string{"nginx"}
	for name, test := range map[string]struct {
		object    string
		defaults  []string
		forbidden bool
		want      string
	}{
		"its class":                    {object: object("a", "edge", "", "nginx"), defaults: them, want: "edge"},
		"its annotation":               {object: object("a", "", "edge", ""), defaults: them, want: "edge"},
		"another class":                {object: object("a", "k3s", "edge", ""), defaults: us, want: "k3s"},
		"another annotation":           {object: object("a", "", "traefik", ""), defaults: us, want: "traefik"},
		"as the default":               {object: object("a", "", "", ""), defaults: us, want: "edge"},
		"with no default":              {object: object("a", "", "", ""), defaults: []string{}},
		"with another default":         {object: object("a", "", "", ""), defaults: them},
		"with two defaults":            {object: object("a", "", "", ""), defaults: []string{"edge", "nginx"}},
		"its address":                  {object: object("a", "", "", "ours"), defaults: them, want: "edge"},
		"a foreign address":            {object: object("a", "", "", "glbc"), defaults: us},
		"another Traefik's address":    {object: object("a", "", "", "traefik"), defaults: us},
		"inherited":                    {object: object("inherited", "", "", ""), defaults: them, want: "edge"},
		"inherited with its address":   {object: object("inherited", "", "", "traefik"), defaults: them, want: "edge"},
		"inherited and then taken":     {object: object("inherited", "", "", "glbc"), defaults: us},
		"class-less ones are excluded": {object: object("inherited", "", "", "ours"), defaults: us, forbidden: true},
	} {
		l := newLab(t)
		l.defaults, l.proxy.config.Classless = test.defaults, !test.forbidden
		var listed struct{ Items []ingress }
		var watched struct{ Object ingress }
		must(t, json.NewDecoder(l.send("GET", ingresses, listOf(test.object)).Body).Decode(&listed))
		must(t, json.NewDecoder(l.send("GET", ingresses+"?watch=true", eventOf("MODIFIED", test.object)).Body).Decode(&watched))
		if listed.Items[0].class() != test.want || watched.Object.class() != test.want || len(watched.Object.Spec.Rules) != 1 {
			t.Errorf("%s: listed as %q, watched as %+v, want %q", name, listed.Items[0].class(), watched.Object, test.want)
		}
		if redirected := len(l.published) > 0; redirected != (test.want == "edge") {
			t.Errorf("%s: redirected: %v", name, redirected)
		}
	}
}

func TestRedirectsFollowTheIngresses(t *testing.T) {
	l := newLab(t)
	expect := func(hosts ...string) {
		t.Helper()
		select {
		case configuration := <-l.published:
			complete := json.Valid([]byte(configuration)) && strings.Count(configuration, `"rule"`) == len(hosts)
			for _, host := range hosts {
				complete = complete && strings.Contains(configuration, host)
			}
			if !complete {
				t.Fatalf("got %s, want redirects for %v", configuration, hosts)
			}
		case <-time.After(time.Minute):
			t.Fatalf("nothing was published, want redirects for %v", hosts)
		}
	}
	a, b := object("a", "edge", "", ""), object("b", "edge", "", "")
	l.send("GET", ingresses, listOf(a))
	expect("a.test")
	l.send("GET", ingresses+"?watch=true", eventOf("MODIFIED", a)+eventOf("BOOKMARK", "{}")+eventOf("ADDED", b))
	expect("a.test", "b.test")
	l.send("GET", ingresses+"?watch=true", eventOf("DELETED", a))
	expect("b.test")
	l.send("GET", ingresses, listOf(a)) // b went while nothing watched, and lingers
	expect("a.test", "b.test")
	expect("a.test")
}

func TestListsAreWhole(t *testing.T) {
	l := newLab(t)
	if code := l.send("GET", ingresses+"?watch=true&sendInitialEvents=true", "").Code; code != http.StatusBadRequest {
		t.Errorf("a streaming list got %d", code)
	}
	l.send("GET", ingresses+"?limit=500&resourceVersion=0", listOf())
	if l.asked.RawQuery != "resourceVersion=0" {
		t.Errorf("the API server was asked for %s", l.asked)
	}
}

func TestAnIngressThatCannotBeJudgedIsNotPassedOn(t *testing.T) {
	l := newLab(t)
	l.defaults = nil
	classless := object("a", "", "", "")
	if code := l.send("GET", ingresses, listOf(classless)).Code; code != http.StatusBadGateway {
		t.Errorf("the list got %d", code)
	}
	events := eventOf("ADDED", classless) + eventOf("BOOKMARK", "{}")
	if got := l.send("GET", ingresses+"?watch=true", events).Body.String(); got != "" {
		t.Errorf("the watch went on with %s", got)
	}
}

func TestOtherRequestsPassThrough(t *testing.T) {
	l := newLab(t)
	body, err := io.ReadAll(l.send("GET", "/api/v1/secrets?limit=500", "as it is").Body)
	must(t, err)
	if string(body) != "as it is" || l.asked.String() != "/api/v1/secrets?limit=500" {
		t.Errorf("got %q from %s", body, l.asked)
	}
	l.send("PUT", "/apis/networking.k8s.io/v1/namespaces/shop/ingresses/a/status", "")
	if l.asked.RawQuery != "fieldManager=ours" {
		t.Errorf("the status went to %s", l.asked)
	}
	anonymous := httptest.NewRecorder()
	l.proxy.serve(anonymous, httptest.NewRequest("GET", ingresses, nil))
	if anonymous.Code != http.StatusUnauthorized {
		t.Errorf("a request with no credentials got %d", anonymous.Code)
	}
}
