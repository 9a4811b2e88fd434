package engine

import (
	"fmt"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Append is one producer's batch on its way through AppendAll.
type Append struct {
	// Records is changed in place, or replaced if it has to be converted.
	Records  []byte
	Verified VerificationToken
	// TransactionV2 says that the transaction has an epoch of its own (KIP-890). Its first batch
	// then needs a token and, in a new epoch, sequence 0. Its marker carries the next epoch.
	TransactionV2 bool

	Result AppendResult
	Err    error
}

// AppendResult says where records went.
type AppendResult struct {
	FirstOffset, LastOffset int64
	// LogAppendTimeMs is -1 unless the log stamps its records.
	LogAppendTimeMs int64
	// Start is the log's start offset.
	Start int64
	// Duplicate means that the batch was in the log already, at these offsets.
	Duplicate bool
	// NeedsSync means that Sync(LastOffset+1) must return before the append is acknowledged.
	NeedsSync bool
}

// AppendOptions say who is appending.
type AppendOptions struct {
	LeaderEpoch int32
	// Internal is for coordinators. They may write markers, need no sequence
	// numbers, and may use the disk's reserve.
	Internal bool
	// RequireVerification refuses the first batch of a transaction unless it has its token.
	RequireVerification bool
	// Client is charged with the producers that are new to the log.
	Client Client
	// MayOvertake says that producers may be retrying batches that never reached the log. One that
	// the log may have forgotten then gets ErrFirstBatchMissing once, rather than start anywhere.
	MayOvertake bool
}

var nothingAppended = AppendResult{FirstOffset: -1, LastOffset: -1, LogAppendTimeMs: -1, Start: -1}

// Append validates one batch, gives it offsets in place, and writes it.
func (l *Log) Append(records []byte, opts AppendOptions) (AppendResult, error) {
	appends := [...]Append{{Records: records}}
	l.AppendAll(appends[:], opts)
	return appends[0].Result, appends[0].Err
}

// AppendAll judges each batch on its own, in order, and writes those that it
// accepts with one system call, unless the segment fills up among them.
func (l *Log) AppendAll(appends []Append, opts AppendOptions) {
	config, now := l.config.Load(), time.Now()
	rules := config.rules(now.UnixMilli(), l.dir.engine.opts.MaxDecompressedBytes, !opts.Internal)
	for i := range appends {
		appends[i].validate(rules, config)
	}

	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	err := l.prepareToWrite()
	for len(appends) > 0 {
		var n int
		if err == nil {
			n, err = l.appendGroup(appends, opts, config, now)
		}
		if err != nil {
			// Everything from a failed write on is refused, so that no batch overtakes another.
			refuse(appends, err)
			return
		}
		appends = appends[n:]
	}
}

func (a *Append) validate(rules batch.Rules, config *Config) {
	a.Result = nothingAppended
	valid, err := batch.Validate(a.Records, rules)
	if err == nil && int64(len(valid)) > config.maxSegmentBytes() {
		err = fmt.Errorf("%w: %d bytes, and segment.bytes is %d", ErrBatchLargerThanSegment, len(valid), config.SegmentBytes)
	}
	if a.Err = err; err == nil {
		a.Records = valid
	}
}

func refuse(appends []Append, err error) {
	for i := range appends {
		if a := &appends[i]; a.Err == nil {
			batch.Batch(a.Records).SetBaseOffset(0) // So that the same bytes can be offered again.
			a.Result, a.Err = nothingAppended, err
		}
	}
}

func (l *Log) prepareToWrite() error {
	if err := l.check(); err != nil || l.nameDurable.Load() {
		return err
	}
	return l.dir.syncNewLogs(l)
}

// appendGroup writes as many of appends as fit in one segment, and returns how many it has dealt with.
func (l *Log) appendGroup(appends []Append, opts AppendOptions, config *Config, now time.Time) (n int, err error) {
	l.stage.Reset()
	l.runs = l.runs[:0]
	defer func() { clear(l.runs) }()
	next, bytes := l.end, int64(0)
	for ; n < len(appends); n++ {
		a := &appends[n]
		if a.Err != nil {
			continue
		}
		b := batch.Batch(a.Records)
		b.SetBaseOffset(next)
		b.SetLeaderEpoch(opts.LeaderEpoch)
		fits, err := l.makeRoom(b, bytes, config, now)
		if err != nil {
			return n, err
		}
		if !fits {
			break
		}
		if l.judge(a, opts, config, now) {
			l.runs = append(l.runs, b)
			next, bytes = b.LastOffset()+1, bytes+int64(len(b))
		} else {
			b.SetBaseOffset(0)
			opts.MayOvertake = opts.MayOvertake || a.Err != nil
		}
	}
	claim := claimProducer
	if opts.Internal {
		claim = claimInternal
	}
	if err := l.write(l.runs, bytes, claim, config, now); err != nil {
		return n, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range appends[:n] {
		if appends[i].Err == nil {
			l.completeLocked(&appends[i].Result, config)
		}
	}
	return n, nil
}

// judge fills in the outcome of an append and reports whether it is to be written.
func (l *Log) judge(a *Append, opts AppendOptions, config *Config, now time.Time) bool {
	b := batch.Batch(a.Records)
	if id := b.ProducerID(); id > batch.NoProducerID && !opts.Internal {
		if a.Err = l.local.Producers.Admit(id, producers.Sender(opts.Client), l.end, now); a.Err != nil {
			return false
		}
	}
	written, duplicate, err := l.stage.Check(&l.local.Producers.State, b, producers.Rules{
		CheckSequence: !opts.Internal, RequireVerification: opts.RequireVerification, Token: uint64(a.Verified),
		TransactionV2: a.TransactionV2, MayOvertake: opts.MayOvertake, NowMs: now.UnixMilli(),
	})
	if a.Err = err; err != nil {
		return false
	}
	if !duplicate {
		written = producers.Written{LastOffset: b.LastOffset(), TimestampMs: b.MaxTimestamp()}
	}
	a.Result.FirstOffset, a.Result.LastOffset = written.LastOffset-(b.LastOffset()-b.BaseOffset()), written.LastOffset
	a.Result.Duplicate = duplicate
	if config.LogAppendTime {
		a.Result.LogAppendTimeMs = written.TimestampMs
	}
	return !duplicate
}

func (l *Log) completeLocked(r *AppendResult, config *Config) {
	r.Start = l.start
	r.NeedsSync = r.LastOffset+1-l.durable.end >= max(config.FlushMessages, 1)
}

// write appends runs of batches to the active segment, and only then publishes them.
func (l *Log) write(runs [][]byte, bytes int64, claim spaceClaim, config *Config, now time.Time) error {
	if bytes == 0 {
		return nil
	}
	if err := l.dir.admit(bytes, claim); err != nil {
		return err
	}
	active := l.active()
	if active.Size() == 0 {
		l.local.Segments.ActiveSince = now
	}
	if n := active.ReservationFor(bytes, config.SegmentBytes); n > 0 && l.dir.canReserve(n) {
		active.Reserve(n)
	}
	l.local.Segments.Changed = true
	if err := active.Append(runs, config.IndexIntervalBytes); err != nil {
		return l.readFault(err)
	}
	epoch, batches := int32(-1), int64(0)
	for _, run := range runs {
		for len(run) > 0 {
			b := batch.Batch(run[:batch.Batch(run).Size()])
			run = run[len(b):]
			batches++
			l.local.Producers.Record(b, active, now)
			if b.LeaderEpoch() != epoch {
				epoch = b.LeaderEpoch()
				l.local.Epochs.Assign(epoch, b.BaseOffset())
			}
		}
	}
	l.addBacklog(bytes, batches)
	journaled := l.addToJournal(runs, bytes, active, config)
	l.mu.Lock()
	l.end = active.End()
	if !journaled {
		l.durable.unjournaledTo = l.end
	}
	l.local.Producers.Publish(&l.stability)
	l.followLocked()
	l.mu.Unlock()
	l.dir.writeBacks.appended(active, bytes, &l.readers)
	return nil
}
