package window

import "time"

// Rules are the group's settings.
type Rules struct {
	// Limit is how often a record is delivered at most, and MaxLocks how many may be in flight.
	Limit, MaxLocks int
}

// Batch is a batch of the log.
type Batch struct {
	First, Last int64
	// Void means that it has nothing to deliver: it is a marker, aborted or empty.
	Void bool
	// Taken is set by Acquire if the member must be sent the batch.
	Taken bool
}

// Acquired is consecutive offsets that a member has been given.
type Acquired struct {
	First, Last int64
	Deliveries  int16
}

// Claim is what a member asks of one partition, and what it has got so far.
type Claim struct {
	Member Member
	Until  time.Duration
	// Wanted counts down. Unless Strict is set, a batch is given whole even if that is more than this or MaxLocks allows.
	Wanted int
	Strict bool
	// BatchSize is the number of offsets from which the next batch begins a new element of Acquired, if it is positive.
	BatchSize int

	Acquired []Acquired
	// Full means that the member is to get no more of this partition.
	Full bool
	// After is the offset that follows the batches seen so far.
	After int64
}

func (c *Claim) open() bool { return c.Wanted > 0 && !c.Full }

func (c *Claim) add(first, last int64, deliveries int16) {
	c.Wanted -= int(last - first + 1)
	if n := len(c.Acquired); n > 0 {
		prior := &c.Acquired[n-1]
		hasRoom := c.Strict || c.BatchSize <= 0 || prior.Last-prior.First+1 < int64(c.BatchSize)
		if hasRoom && prior.Last+1 == first && prior.Deliveries == deliveries {
			prior.Last = last
			return
		}
	}
	c.Acquired = append(c.Acquired, Acquired{first, last, deliveries})
}

// Next returns the first offset from after on that could be acquired if the log has it.
func (w *Window) Next(after int64, rules Rules) (offset int64, found bool) {
	for _, s := range w.spans[w.find(after):] {
		if s.state == available {
			return max(s.first, after), true
		}
	}
	return w.end(), w.end() >= after && w.InFlight() < min(rules.MaxLocks, MostInFlight)
}

// Acquire gives a member what it can of batches, which are all that the log has from the offset that Next gave.
func (w *Window) Acquire(from int64, batches []Batch, c *Claim, rules Rules) {
	defer w.tidy()
	inFlight := w.InFlight()
	for i := 0; i < len(batches) && c.open() && from <= w.end(); i++ {
		b := &batches[i]
		w.skip(from, b.First-1) // compaction has left nothing there
		if b.Void {
			w.skip(b.First, b.Last)
		} else {
			wanted := c.Wanted
			w.redeliver(b, c, rules)
			inFlight += w.deliver(b, c, rules, inFlight)
			b.Taken = c.Wanted < wanted
		}
		from = b.Last + 1
		c.After = from
	}
}

// redeliver acquires the available offsets of a batch that are in the window.
func (w *Window) redeliver(b *Batch, c *Claim, rules Rules) {
	for next := max(b.First, w.start); next <= b.Last && next < w.end() && !c.Full && (c.Wanted > 0 || !c.Strict); {
		s := w.spans[w.find(next)]
		first, last := next, min(s.last, b.Last)
		next = last + 1
		switch {
		case s.state != available:
			continue
		case int(s.deliveries) >= rules.Limit: // which has been lowered
			w.settle(&w.isolate(first, last)[0], archived)
			continue
		case int(s.deliveries) == rules.Limit-1 && s.deliveries > 1:
			// The last attempt is made alone, so that a record which crashes its consumers takes no others with it.
			if c.Full = true; len(c.Acquired) > 0 {
				return
			}
			last = first
		case c.Strict:
			last = min(last, first+int64(c.Wanted)-1)
		}
		w.isolate(first, last)[0].fate = fate{c.Member, c.Until, s.deliveries + 1, acquired}
		c.add(first, last, s.deliveries+1)
	}
}

// deliver acquires offsets of a batch that lie beyond the window, and returns how many.
func (w *Window) deliver(b *Batch, c *Claim, rules Rules, inFlight int) int {
	first := w.end()
	count := min(b.Last-first+1, int64(MostInFlight-inFlight))
	if c.Strict {
		count = min(count, int64(c.Wanted), int64(rules.MaxLocks-inFlight))
	}
	if count <= 0 || c.Full || inFlight >= rules.MaxLocks {
		return 0
	}
	w.extend(first+count-1, fate{c.Member, c.Until, 1, acquired})
	c.add(first, first+count-1, 1)
	return int(count)
}

// skip finishes offsets at which there is nothing to deliver, but for those that a member holds.
func (w *Window) skip(first, last int64) {
	spans := w.isolate(first, last)
	for i := range spans {
		if spans[i].state == available {
			w.settle(&spans[i], archived)
		}
	}
	if end := w.end(); last >= end {
		w.extend(last, fate{state: void})
		w.touch(end, last)
	}
}

// SkipBelow finishes the offsets that the log has dropped. Their holders can still acknowledge them.
func (w *Window) SkipBelow(logStart int64) {
	w.skip(w.start, logStart-1)
	w.tidy()
}
