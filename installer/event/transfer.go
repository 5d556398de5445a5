package event

import "time"

const transferReportPeriod = 100 * time.Millisecond

// Transfer is the state of a copy.
type Transfer struct {
	// Total is zero if it isn't known.
	Done, Total int64
	// Over is set in the last report, and Complete too if the copy has succeeded.
	Over, Complete bool
}

// Meter is a writer that counts bytes, and reports them now and then.
type Meter struct {
	sink     func(Event)
	event    Event
	reported time.Time
}

// Meter starts to report a copy. Call [Meter.End] when it is over.
func (r Reporter) Meter(name, what string, total int64) *Meter {
	m := &Meter{sink: r.Sink, event: Event{Kind: Transferring, Instance: name, Text: what, Transfer: Transfer{Total: total}}}
	m.report()
	return m
}

func (m *Meter) report() {
	m.reported = time.Now()
	m.sink(m.event)
}

func (m *Meter) Write(p []byte) (int, error) {
	m.event.Transfer.Done += int64(len(p))
	if time.Since(m.reported) >= transferReportPeriod {
		m.report()
	}
	return len(p), nil
}

// End reports the copy's outcome, and returns the number of bytes.
func (m *Meter) End(err error) int64 {
	m.event.Transfer.Over, m.event.Transfer.Complete = true, err == nil
	m.report()
	return m.event.Transfer.Done
}
