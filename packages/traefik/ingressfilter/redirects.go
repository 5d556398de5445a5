package ingressfilter

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"time"
)

// redirectLinger is how long a redirect outlasts its reason. Traefik takes in changes to Ingresses
// up to two seconds late, and until then would serve the old route in clear.
const redirectLinger = 5 * time.Second

// redirects keeps Traefik supplied with the redirects of all Ingresses.
type redirects struct {
	publish func(json.RawMessage)
	linger  time.Duration

	mu        sync.Mutex
	byIngress map[string][]redirect
	// uses counts, for each published redirect, the versions of Ingresses that have it: current and lingering.
	uses map[redirect]int
}

func newRedirects(publish func(json.RawMessage), linger time.Duration) *redirects {
	return &redirects{publish: publish, linger: linger, byIngress: map[string][]redirect{}, uses: map[redirect]int{}}
}

// replace sets the redirects of the Ingress with that UID. New ones are published before it returns.
func (r *redirects) replace(uid string, current []redirect) {
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier := r.byIngress[uid]
	r.byIngress[uid] = current
	if len(current) == 0 {
		delete(r.byIngress, uid)
	}
	r.swap(earlier, current)
}

// replaceAll is replace for every Ingress, including those that byIngress no longer has.
func (r *redirects) replaceAll(byIngress map[string][]redirect) {
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier := flatten(r.byIngress)
	r.byIngress = byIngress
	r.swap(earlier, flatten(byIngress))
}

func flatten(byIngress map[string][]redirect) []redirect {
	var all []redirect
	for _, some := range byIngress {
		all = append(all, some...)
	}
	return all
}

// swap needs the lock.
func (r *redirects) swap(earlier, current []redirect) {
	r.count(current, 1)
	if len(earlier) == 0 {
		return
	}
	time.AfterFunc(r.linger, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.count(earlier, -1)
	})
}

// count changes the uses of some redirects, and publishes if any came or went. It needs the lock.
func (r *redirects) count(some []redirect, change int) {
	before := len(r.uses)
	for _, one := range some {
		uses := r.uses[one] + change
		r.uses[one] = uses
		if uses == 0 {
			delete(r.uses, one)
		}
	}
	if len(r.uses) == before {
		return
	}
	configuration, err := r.configuration()
	if err != nil {
		logError(fmt.Errorf("encode the redirects: %w", err))
		return
	}
	r.publish(configuration)
}

// router is one of Traefik's dynamic configuration.
type router struct {
	EntryPoints []string `json:"entryPoints"`
	Rule        string   `json:"rule"`
	RuleSyntax  string   `json:"ruleSyntax,omitempty"`
	Priority    int      `json:"priority"`
	Middlewares []string `json:"middlewares"`
	Service     string   `json:"service"`
}

const configurationFormat = `{"http": {"routers": %s, "middlewares": {"to-https": {"redirectScheme": {"scheme": "https", "permanent": true}}}}}`

func (r *redirects) configuration() (json.RawMessage, error) {
	routers := map[string]router{}
	for one := range r.uses {
		digest := sha256.Sum256([]byte(fmt.Sprintln(one.Rule, one.Syntax, one.Priority)))
		routers[fmt.Sprintf("to-https-%x", digest[:12])] = router{
			EntryPoints: []string{plainEntryPoint}, Rule: one.Rule, RuleSyntax: one.Syntax, Priority: one.Priority,
			Middlewares: []string{"to-https"}, Service: "noop@internal",
		}
	}
	encoded, err := json.Marshal(routers)
	return json.RawMessage(fmt.Sprintf(configurationFormat, encoded)), err
}
