package window

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
)

// record is the model's state of one offset.
type record struct {
	fate
	real   bool // the log has something to deliver there
	stored share.Range
}

// model follows a window record by record, and holds what a coordinator would have been told.
type model struct {
	*testing.T
	random      *rand.Rand
	w           *Window
	rules       Rules
	log         []Batch
	records     []record
	now         time.Duration
	storedStart int64
}

func TestAWindowAgreesWithAModelOfSingleRecords(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := &model{T: t, random: random, w: New(0, nil), rules: Rules{Limit: 2 + random.IntN(4), MaxLocks: 5 + random.IntN(60)}}
		steps := []func(){m.produce, m.fetch, m.fetch, m.acknowledge, m.acknowledge, m.acknowledge, m.wait, m.leave, m.save, m.failOver}
		for range 300 {
			steps[random.IntN(len(steps))]()
			m.compare()
		}
		m.drain()
		if t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}

func (m *model) produce() {
	if m.random.IntN(5) == 0 {
		m.records = append(m.records, make([]record, m.random.IntN(9))...)
	}
	b := Batch{First: int64(len(m.records)), Void: m.random.IntN(5) == 0}
	b.Last = b.First + m.random.Int64N(8)
	for range b.Last - b.First + 1 {
		m.records = append(m.records, record{real: !b.Void})
	}
	m.log = append(m.log, b)
}

func (m *model) member() Member { return Member(1 + m.random.IntN(3)) }

func (m *model) fetch() {
	wanted := 1 + m.random.IntN(20)
	c := &Claim{Member: m.member(), Until: m.now + 10, Wanted: wanted, Strict: m.random.IntN(2) == 0, BatchSize: m.random.IntN(5)}
	before := m.w.InFlight()
	inReply := map[int64]bool{}
	for _, b := range fetch(m.w, m.log, c, m.rules) {
		for offset := b.First; offset <= b.Last; offset++ {
			inReply[offset] = true
		}
	}
	for _, a := range c.Acquired {
		for offset := a.First; offset <= a.Last; offset++ {
			r := &m.records[offset]
			if !r.real || !inReply[offset] || r.state != available || a.Deliveries != r.deliveries+1 || int(a.Deliveries) > m.rules.Limit {
				m.Errorf("offset %d was given as delivery %d, and is %+v", offset, a.Deliveries, *r)
			}
			r.fate = fate{c.Member, c.Until, a.Deliveries, acquired}
		}
	}
	if c.Strict && (c.Wanted < 0 || m.w.InFlight() > max(before, m.rules.MaxLocks)) {
		m.Errorf("a strict fetch of %d got %v, and %d are in flight", wanted, c.Acquired, m.w.InFlight())
	}
}

func (m *model) release(r *record) {
	if r.fate = (fate{deliveries: r.deliveries}); int(r.deliveries) >= m.rules.Limit {
		r.state = archived
	}
}

func (m *model) acknowledge() {
	if m.w.end() == m.w.start {
		return
	}
	a := Ack{First: m.w.start + m.random.Int64N(m.w.end()-m.w.start)}
	who, valid := max(m.records[a.First].holder, 1), true
	for a.Last = a.First - 1; len(a.Types) == 0 || m.random.IntN(6) > 0 && a.Last+1 < m.w.end(); a.Last++ {
		r := m.records[a.Last+1]
		if !r.real {
			break
		}
		a.Types, valid = append(a.Types, int8(m.random.IntN(5))), valid && r.holder == who
	}
	if len(a.Types) == 0 {
		return
	}
	if err := m.w.Acknowledge(who, []Ack{a}, m.now+10, m.rules); (err == nil) != valid {
		m.Errorf("member %d's %v gave %v", who, a, err)
	}
	for i := 0; valid && i < len(a.Types); i++ {
		switch r := &m.records[a.First+int64(i)]; a.Types[i] {
		case Accept:
			r.fate = fate{deliveries: r.deliveries, state: accepted}
		case Release:
			m.release(r)
		case Renew:
			r.until = m.now + 10
		default:
			r.fate = fate{deliveries: r.deliveries, state: archived}
		}
	}
}

func (m *model) releaseIf(due func(record) bool) {
	for i, r := range m.records {
		if r.state == acquired && due(r) {
			m.release(&m.records[i])
		}
	}
}

func (m *model) wait() {
	m.now += time.Duration(m.random.IntN(4))
	m.w.Expire(m.now, m.rules)
	m.releaseIf(func(r record) bool { return r.until <= m.now })
}

func (m *model) leave() {
	who := m.member()
	m.w.ReleaseAll(who, m.rules)
	m.releaseIf(func(r record) bool { return r.holder == who })
}

func (m *model) save() {
	start, ranges := m.w.Changes()
	if m.random.IntN(4) == 0 {
		m.w.SaveFailed()
		return
	}
	m.storedStart = start
	for _, r := range ranges {
		for offset := r.First; offset <= r.Last; offset++ {
			m.records[offset].stored = share.Range{First: offset, Last: offset, State: r.State, Deliveries: r.Deliveries}
		}
	}
}

// failOver loses nothing but the deliveries under way, if the changes were all stored.
func (m *model) failOver() {
	if m.random.IntN(4) > 0 {
		return
	}
	for m.w.Unsaved() {
		m.save()
	}
	var ranges []share.Range
	for i, r := range m.records {
		if int64(i) >= m.storedStart && r.stored != (share.Range{}) {
			ranges = share.AppendRange(ranges, r.stored)
		}
		if r.state == acquired {
			m.records[i].fate = fate{deliveries: r.deliveries - 1}
		}
	}
	m.w = New(m.storedStart, ranges)
}

func (m *model) compare() {
	for i, r := range m.records {
		var got fate
		if offset := int64(i); offset < m.w.start {
			if r.real && !r.state.finished() {
				m.Errorf("the start has passed offset %d, which is %+v", i, r)
			}
			continue
		} else if offset < m.w.end() {
			got = m.w.spans[m.w.find(offset)].fate
		}
		if r.real && got != r.fate {
			m.Errorf("offset %d is %+v, and should be %+v", i, got, r.fate)
		}
	}
}

// drain shows that every record is delivered until it is finished.
func (m *model) drain() {
	for tries := 10 * len(m.records); tries > 0 && m.w.start < int64(len(m.records)); tries-- {
		m.fetch()
		m.now += 10
		m.wait()
	}
	m.compare()
	if m.w.start != int64(len(m.records)) {
		m.Errorf("delivery has stopped at offset %d of %d", m.w.start, len(m.records))
	}
}
