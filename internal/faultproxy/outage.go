package faultproxy

import (
	"context"
	"io"
	"net/http"
)

// Outage is one way in which an API server can be away.
type Outage string

// The outages.
const (
	// Reset breaks off every request.
	Reset Outage = "reset"
	// BlackHole answers no request, not even after the outage. Streams that were open go silent for good.
	BlackHole Outage = "black_hole"
	// BadGateway and Unavailable answer as a load balancer with no backend does.
	BadGateway  Outage = "502"
	Unavailable Outage = "503"
)

// BeginOutage cuts off the requests under way, and passes on no other until end is called.
func (p *Proxy) BeginOutage(outage Outage) (end func()) {
	p.mu.Lock()
	p.outage = outage
	if outage == BlackHole {
		p.blackHoles++
	}
	p.mu.Unlock()
	if outage != BlackHole {
		p.front.CloseClientConnections()
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.outage = ""
	}
}

func (o Outage) answer(w http.ResponseWriter, r *http.Request) {
	switch o {
	case Reset:
		Drop()
	case BlackHole:
		// Until the body is read, a server for HTTP/1 doesn't notice that its client has left.
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		Drop()
	case BadGateway:
		http.Error(w, "bad gateway", http.StatusBadGateway)
	case Unavailable:
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
	}
}

// swallowableReply sends nothing more once a black hole has begun.
type swallowableReply struct {
	http.ResponseWriter
	proxy *Proxy
	// blackHoles is the proxy's count when the request arrived.
	blackHoles int
}

func (s *swallowableReply) swallowed() bool {
	s.proxy.mu.Lock()
	defer s.proxy.mu.Unlock()
	return s.proxy.blackHoles != s.blackHoles
}

func (s *swallowableReply) Write(data []byte) (int, error) {
	if s.swallowed() {
		return len(data), nil
	}
	return s.ResponseWriter.Write(data)
}

func (s *swallowableReply) Flush() {
	if !s.swallowed() {
		s.ResponseWriter.(http.Flusher).Flush()
	}
}

func (s *swallowableReply) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *swallowableReply) hangIfSwallowed(client context.Context) {
	if s.swallowed() {
		<-client.Done()
		Drop()
	}
}
