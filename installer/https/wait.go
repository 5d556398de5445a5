package https

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/pause"
)

const (
	pollInterval = time.Second
	// solverPatience is how long a challenge may be unanswered while its pod starts and a load balancer comes up.
	solverPatience = 90 * time.Second
	// dnsPatience is how long a name may be unknown where external-dns runs: its interval is a minute, and resolvers remember a miss.
	dnsPatience = 3 * time.Minute
	// issuerPatience is how long an issuer may be unready while it registers.
	issuerPatience = time.Minute
	untilTimeout   = time.Duration(math.MaxInt64)
)

// Waiter waits until a route serves its certificate.
type Waiter struct {
	Reader  Reader
	Forward Forwarder
	// Timeout bounds the wait for the certificate.
	Timeout        time.Duration
	Progress, Warn func(text string)
}

// Await returns once the hosts of a Certificate answer over HTTPS. If they don't lead to the cluster yet, or can't be
// reached from here, it only warns: cert-manager goes on by itself. Fresh says that the Certificate has just been written; one that hasn't fails no change.
func (w Waiter) Await(ctx context.Context, target object.Target, fresh bool) error {
	issuing, cancel := cluster.WithTimeout(ctx, w.Timeout)
	defer cancel()
	var last finding
	for stopwatch := pause.StartStopwatch(ctx); ; {
		found, err := w.look(issuing, target)
		if err != nil && issuing.Err() == nil {
			return err
		}
		if err == nil {
			if found.progress != last.progress {
				w.Progress(found.progress)
			}
			last = found
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case last.issued != nil:
			return w.awaitAnswer(ctx, last.issued)
		case !fresh && last.note == "":
			w.Warn(target.ID().String() + " is not ready, though not by this change: " + cmp.Or(last.fault, "it isn't issued"))
			return nil
		case issuing.Err() != nil, stopwatch.Elapsed() >= last.patience, !fresh:
			return w.giveUp(target, last, context.Cause(issuing))
		}
		_ = pause.Sleep(issuing, pollInterval) // the next round reports why it ended
	}
}

func (w Waiter) giveUp(target object.Target, last finding, timeout error) error {
	if last.note != "" {
		w.Warn(last.note + "\nUntil then, browsers warn of the site's certificate. To follow it, run\n  kubectl get certificate -n " + target.Namespace + " " + target.Name + " --watch")
		return nil
	}
	reason := cmp.Or(last.fault, "it isn't issued")
	if timeout != nil {
		return fmt.Errorf("%s: %w: %s\nSee that cert-manager runs", target.ID(), timeout, reason)
	}
	return fmt.Errorf("%s: %s\nMend that, or set tlsIssuer to another issuer", target.ID(), reason)
}

// finding is the state of a Certificate at one moment.
type finding struct {
	// issued is the Certificate, once it is ready.
	issued   *object.Object
	progress string
	// patience is how long the wait may last in this state. It then ends with the note if there is one, and else fails with the fault.
	patience    time.Duration
	note, fault string
}

func (w Waiter) look(ctx context.Context, target object.Target) (finding, error) {
	live, err := w.Reader.Get(ctx, target)
	if err != nil || live == nil {
		return finding{}, cmp.Or(err, errors.New(target.ID().String()+" has been deleted"))
	}
	spec := object.Field[certificateSpec](live, "spec")
	hosts := strings.Join(spec.DNSNames, ", ")
	ready, issuing := currentCondition(live, "Ready"), currentCondition(live, "Issuing")
	if ready.Status == "True" {
		return finding{issued: live, progress: "waiting for HTTPS at " + hosts}, nil
	}
	found := finding{progress: "waiting for a certificate for " + hosts, patience: untilTimeout, fault: cmp.Or(issuing.Message, ready.Message)}
	open, known, err := listVisible(ctx, w.Reader, challenges, target.Namespace)
	if err != nil {
		return found, err
	}
	for _, obj := range open {
		status, host := object.Field[challengeStatus](obj, "status"), object.Field[string](obj, "spec", "dnsName")
		isOurs := slices.Contains(spec.DNSNames, host) || slices.Contains(spec.DNSNames, "*."+host)
		if isOurs && status.isUnproven() && obj.GetDeletionTimestamp() == nil {
			return w.unproven(ctx, live, host, status, found)
		}
	}
	if issuing.Status == "False" && issuing.Reason != "" {
		found.patience = 0 // cert-manager tries again only after an hour
		return found, nil
	}
	from, err := getVisible(ctx, w.Reader, spec.IssuerRef.resource(), target.Namespace, spec.IssuerRef.Name)
	if from != nil && condition(from, "Ready").Status == "False" {
		found.patience, found.fault = issuerPatience, spec.IssuerRef.String()+" is not ready: "+condition(from, "Ready").Message
	} else if !known {
		found.note = hosts + " has no certificate yet, and you may not read the Challenges that say why. Most often the name doesn't point at the cluster."
	}
	return found, err
}

// Fault says why a route's Certificate isn't ready. It is empty if it is.
func Fault(ctx context.Context, reader Reader, target object.Target) (string, error) {
	found, err := Waiter{Reader: reader}.look(ctx, target)
	if err != nil || found.issued != nil {
		return "", err
	}
	return target.ID().String() + " is not ready: " + cmp.Or(found.note, found.fault, "cert-manager hasn't looked at it"), nil
}

// currentCondition is zero unless the condition is about the Certificate's present spec.
func currentCondition(obj *object.Object, conditionType string) object.Condition {
	type observed struct {
		Type       string `json:"type"`
		Generation int64  `json:"observedGeneration"`
	}
	if !slices.Contains(object.Field[[]observed](obj, "status", "conditions"), observed{conditionType, obj.GetGeneration()}) {
		return object.Condition{}
	}
	return condition(obj, conditionType)
}

type challengeStatus struct {
	State     string `json:"state"`
	Reason    string `json:"reason"`
	Presented bool   `json:"presented"`
}

// isUnproven reports whether the answer to the challenge is there, and cert-manager's own test or the CA didn't find it.
func (s challengeStatus) isUnproven() bool {
	return s.State == "invalid" || (s.Presented && s.State == "pending" && strings.HasPrefix(s.Reason, "Waiting for"))
}

func (w Waiter) unproven(ctx context.Context, certificate *object.Object, host string, status challengeStatus, found finding) (finding, error) {
	way, err := findEntrance(ctx, w.Reader, certificate)
	where := cmp.Or(way.address, "the ingress controller, which has no public address yet")
	then := "cert-manager then gets the certificate by itself."
	reason := message.Shorten(status.Reason, 300)
	switch {
	case status.State == "invalid":
		found.patience, then = 0, "cert-manager tries again in an hour."
	case strings.Contains(status.Reason, "DNS-01"):
		found.note = host + " has no certificate yet, as the DNS record that proves it can't be seen: " + reason + "\ncert-manager goes on trying."
		return found, err
	case strings.Contains(status.Reason, "no such host"):
		found.patience, reason = 0, "the name is not in DNS"
		if w.runsExternalDNS(ctx) {
			found.patience, found.progress = dnsPatience, "waiting for external-dns to publish "+host
		}
	default:
		found.patience = solverPatience
	}
	found.note = fmt.Sprintf("%s doesn't lead to this cluster yet, so it has no certificate: %s\nPoint it at %s, with port 80 open; %s", host, reason, where, then)
	if len(hostsOf(certificate)) > 1 {
		found.note += "\nThe hosts share one certificate, so the others wait too, unless you drop this one."
	}
	return found, err
}

// runsExternalDNS is false if the user can't tell.
func (w Waiter) runsExternalDNS(ctx context.Context) bool {
	found, _ := w.Reader.List(ctx, cluster.Query{Resource: object.Deployments, Labels: "app.kubernetes.io/name=external-dns"})
	return len(found) > 0
}
