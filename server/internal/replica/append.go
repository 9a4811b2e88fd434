package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

const (
	// An Appender forgets scratch space that an unusually large request made it grow.
	keptScratchWrites = 1024
	// maxCoalesced bounds the batches of one write to disk. They are all held
	// until then, and a topic that recompresses can make each far larger than it came.
	maxCoalesced = 64
)

// Write is one append to one partition, from the request to its acknowledgement.
type Write struct {
	Partition *Partition
	// TopicID, unless it is zero, keeps the write out of another topic of the same name.
	TopicID kafka.TopicID
	// Records get their offsets in place, and are not needed after Append.
	Records  []byte
	Verified engine.VerificationToken
	// TransactionV2 is as in [engine.Append].
	TransactionV2 bool

	// Err set beforehand makes Append pass over the write. The result stands
	// only if Err is still nil once the write is complete.
	Err    error
	Result engine.AppendResult
	// Refused is set if Err is the leader's verdict on the records. Of the result, Start then stands.
	Refused bool

	unsynced     *engine.Log // the log that must be synced first, if any
	unreplicated bool
	leadership   uint64
}

// AppendOptions apply to all writes of one Append.
type AppendOptions struct {
	// AllAcks makes the writes wait for the high watermark: for every in-sync replica and, by default, for their disks.
	AllAcks bool
	// Internal marks a coordinator's writes. They are refused under any leader
	// epoch but InternalEpoch, unless that is -1.
	Internal      bool
	InternalEpoch int32
	// RequireVerification refuses a transaction's first write without a token.
	RequireVerification bool
	// Client is who sends the writes.
	Client engine.Client
}

// Appender appends to the partitions that this broker leads. It keeps its
// scratch space, so one goroutine uses it at a time. The zero value is ready.
type Appender struct {
	appends []engine.Append
	chains  map[*Partition]chain
	next    []int
	logs    []*engine.Log // Those that were appended to.
}

// chain links, through Appender.next, the writes that go to one partition.
type chain struct{ first, last int }

// Append joins the writes to each partition into few on disk, keeping their
// order. Writes that are not Complete afterwards must be given to Await.
func (a *Appender) Append(writes []Write, opts AppendOptions) {
	if a.chains == nil {
		a.chains = map[*Partition]chain{}
	}
	a.next = a.next[:0]
	for i := range writes {
		a.next = append(a.next, -1)
		if writes[i].Err != nil {
			continue
		}
		c, seen := a.chains[writes[i].Partition]
		if seen {
			a.next[c.last] = i
		} else {
			c.first = i
		}
		c.last = i
		a.chains[writes[i].Partition] = c
	}
	for i := range writes {
		if c, pending := a.chains[writes[i].Partition]; pending && c.first == i {
			delete(a.chains, writes[i].Partition)
			for next := i; next >= 0; {
				next = a.appendChain(writes, next, opts)
			}
		}
	}
	// Only now, so that one write to the disk serves them all.
	for _, log := range a.logs {
		log.StartSync()
	}
	clear(a.logs)
	a.logs = a.logs[:0]
	if len(writes) > keptScratchWrites {
		*a = Appender{}
	}
}

// appendChain appends the start of a chain, and returns where its rest begins, or -1.
func (a *Appender) appendChain(writes []Write, first int, opts AppendOptions) (rest int) {
	p, topicID := writes[first].Partition, writes[first].TopicID
	a.appends = a.appends[:0]
	for rest = first; rest >= 0 && len(a.appends) < maxCoalesced && writes[rest].TopicID == topicID; rest = a.next[rest] {
		w := &writes[rest]
		a.appends = append(a.appends, engine.Append{Records: w.Records, Verified: w.Verified, TransactionV2: w.TransactionV2})
	}
	outcome, err := p.append(a.appends, topicID, opts)
	if err == nil {
		p.countAppended(a.appends)
		a.logs = append(a.logs, outcome.log)
	}
	for i, n := first, 0; i != rest; i, n = a.next[i], n+1 {
		w := &writes[i]
		w.Records, w.Result, w.Err = nil, a.appends[n].Result, a.appends[n].Err
		if err != nil {
			w.Err = err
		}
		if w.Err != nil {
			p.m.retries.expect()
			p.noteFailedWrite(w.Err)
			w.Refused = outcome.log != nil
			if w.Refused {
				w.Result.Start = outcome.log.Bounds().Start
			}
			continue
		}
		w.leadership, w.unreplicated = outcome.leadership, opts.AllAcks && outcome.highWatermark <= w.Result.LastOffset
		if w.Result.NeedsSync {
			w.unsynced = outcome.log
		}
	}
	clear(a.appends)
	return rest
}

type appendOutcome struct {
	log           *engine.Log
	leadership    uint64
	highWatermark int64
}

func (p *Partition) append(appends []engine.Append, topicID kafka.TopicID, opts AppendOptions) (appendOutcome, error) {
	if err := p.roleMu.RLock(); err != nil {
		return appendOutcome{}, err
	}
	defer p.roleMu.RUnlock()
	epoch := int32(noEpoch)
	if opts.Internal {
		epoch = opts.InternalEpoch
	}
	if err := p.checkLocked(epoch, true); err != nil {
		return appendOutcome{}, err
	}
	if topicID.Known() && ofAnotherTopic(p.log, topicID) {
		return appendOutcome{}, kerr.UnknownTopicID
	}
	if opts.AllAcks && !p.enoughInSyncLocked() {
		p.log.Replica().NoteRefused(appends)
		return appendOutcome{log: p.log}, errcode.New(kerr.NotEnoughReplicas,
			"%s has fewer replicas in sync than min.insync.replicas, which is %d", p.id, p.settings.MinISR)
	}
	if !opts.AllAcks {
		if err := p.checkContactLocked(); err != nil {
			return appendOutcome{}, err
		}
	}
	previousEnd := p.log.Bounds().End
	p.log.AppendAll(appends, engine.AppendOptions{
		LeaderEpoch: p.leaderEpoch, Internal: opts.Internal, RequireVerification: opts.RequireVerification,
		Client: opts.Client, MayOvertake: p.m.retries.expected(),
	})
	if p.roleMu.suspended.Load() { // another replica may have begun to lead while this waited for the disk
		return appendOutcome{}, errStalled
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	change := p.advanceLocked()
	bounds := p.log.Bounds()
	if bounds.End > previousEnd {
		p.leader.Appended(previousEnd, p.nowLocked())
		change |= Appended
	}
	p.notifyLocked(change)
	return appendOutcome{p.log, p.leadership, bounds.HighWatermark}, nil
}

// enoughInSyncLocked needs the role lock of a leader.
func (p *Partition) enoughInSyncLocked() bool {
	if p.settings.MinISR <= 1 {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leader.Enough(p.settings.MinISR)
}
