package hooks

import (
	"sync"
	"time"
)

// usage is what a program is doing, and has done.
type usage struct {
	// cpu is its processor time, from any origin.
	cpu time.Duration
	// asleep says that it isn't asking for a processor.
	asleep bool
}

// meter measures a program's own time: what it computes and sleeps. Waiting for a processor,
// for the host, or for kpkg to load or compile its code doesn't count. It is safe for concurrent use.
type meter struct {
	mu sync.Mutex
	// read is nil while the program isn't running.
	read    func() usage
	lastCPU time.Duration
	spent   time.Duration
	// exemptions counts the reasons for which time doesn't count now.
	exemptions int
}

// follow starts to measure a program from zero or, given nil, stops.
func (m *meter) follow(read func() usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.read = read
	if read != nil {
		m.lastCPU, m.spent = read().cpu, 0
	}
}

// exempt keeps time from counting until resume is called.
func (m *meter) exempt() (resume func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var began time.Duration
	if m.read != nil {
		began = m.read().cpu
	}
	sampled := m.lastCPU
	m.exemptions++
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.exemptions--
		switch {
		case m.read == nil:
		case m.lastCPU == sampled:
			m.lastCPU += m.read().cpu - began
		default:
			m.lastCPU = m.read().cpu
		}
	}
}

// sample charges the program for its share of the time that it has been waited for since the last call, and returns its total.
func (m *meter) sample(waited time.Duration) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.read == nil {
		return m.spent
	}
	now := m.read()
	switch {
	case m.exemptions > 0:
	case now.asleep:
		m.spent += waited
	default:
		m.spent += max(min(waited, now.cpu-m.lastCPU), 0)
	}
	m.lastCPU = now.cpu
	return m.spent
}
