// Package mark lets a broker notice that the metadata store has gone back in time, as when it is restored from a backup.
//
// The broker counts up a node of its own in the store, and then writes the count to its log directories. So the
// store is behind those only if it has lost what it had stored. Nothing waits for a mark: the changes
// of the last moment before a crash may have none.
package mark

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
)

const (
	// shortestPause joins the changes of a busy cluster into few marks.
	shortestPause = 200 * time.Millisecond
	// gatherPause lets changes that come together share one mark.
	gatherPause = time.Millisecond
	// retryPause follows a mark that has failed.
	retryPause = 5 * time.Second
	// diskPatience is how long a mark waits for a directory, which gets no other until it has answered.
	diskPatience = 2 * time.Second
)

// Options are a Keeper's surroundings.
type Options struct {
	Cluster string
	Broker  int32
	Store   store.Store
	Disk    vfs.FS
	Dirs    func() []string // those that work
	// OnOlderStore hears that the store has gone back under the running broker, which must stop.
	OnOlderStore func(error)
	Logger       *slog.Logger
}

// Keeper keeps one broker's mark. It is safe for concurrent use.
type Keeper struct {
	opts            Options
	failures        *ratelog.Logger
	due             sched.Signal
	settingsChanged atomic.Bool
	writing         sync.Map // has the directories with a write under way as keys

	mu  sync.Mutex // held while the store is compared with own, or counted up
	own logdir.Mark
}

// Open reads the mark, and fails if the broker must not start on this store.
func Open(ctx context.Context, opts Options) (*Keeper, error) {
	k := &Keeper{opts: opts, failures: ratelog.New(opts.Logger), due: sched.NewSignal()}
	own, passedOver := logdir.ReadMark(opts.Disk, opts.Dirs(), opts.Cluster, opts.Broker)
	if passedOver != nil {
		opts.Logger.Warn("cannot read a mark, by which metadata that is older than the logs is noticed", "error", passedOver)
	}
	_, err := k.judge(ctx, func(stored znode.Marks) (err error) {
		k.own, err = preflight.CheckMark(ctx, opts.Store, opts.Disk, opts.Dirs(), own, stored)
		return err
	})
	return k, err
}

// judge reads the store's marks for check. If that finds the store older, the other brokers are told, as their
// own marks may be as old as the backup. That write also shows that no lagging server has answered the read.
func (k *Keeper) judge(ctx context.Context, check func(znode.Marks) error) (znode.Marks, error) {
	for {
		stored, err := znode.ReadMarks(ctx, k.opts.Store, k.opts.Broker)
		if err != nil {
			return stored, err
		}
		verdict := check(stored)
		if !errors.Is(verdict, preflight.ErrOlderStore) || stored.Generation.OutdatedBy != nil {
			return stored, verdict
		}
		if _, err := k.opts.Store.Multi(ctx, stored.Outdate(k.opts.Broker)...); !znode.Overtaken(err) {
			return stored, errors.Join(verdict, err)
		}
	}
}

// Verify compares the store with the mark again. It comes before the broker registers in a new session.
func (k *Keeper) Verify(ctx context.Context) {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, _ = k.verifyLocked(ctx) // If the store does not answer, the next mark asks again.
}

func (k *Keeper) verifyLocked(ctx context.Context) (znode.Marks, error) {
	stored, err := k.judge(ctx, func(stored znode.Marks) error { return preflight.CompareMark(k.own, stored) })
	if errors.Is(err, preflight.ErrOlderStore) {
		k.opts.OnOlderStore(err)
	}
	return stored, err
}

// Changed asks for a mark soon. It does not block.
func (k *Keeper) Changed() { k.due.Raise() }

// Watch has the store's changes marked, but for those that the controller announces.
func (k *Keeper) Watch(ctx context.Context) (cancel func(), err error) {
	var cancels []func()
	keep := func(cancel func(), failure error) {
		if err = errors.Join(err, failure); failure == nil {
			cancels = append(cancels, cancel)
		}
	}
	keep(k.opts.Store.WatchData(ctx, znode.MarksPath, k.Changed))
	keep(k.opts.Store.WatchData(ctx, znode.ProducerIDBlockPath, k.Changed))
	for _, feed := range []znode.Feed{znode.ConfigChanges, znode.GroupChanges, znode.LiteralACLChanges, znode.PrefixedACLChanges, znode.TokenChanges} {
		keep(k.opts.Store.WatchChildren(ctx, feed.Root, func() {
			k.settingsChanged.Store(true)
			k.Changed()
		}))
	}
	return func() {
		for _, cancel := range cancels {
			cancel()
		}
	}, err
}

// Run makes the marks that are asked for, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for pause := shortestPause; sched.Sleep(ctx, pause) == nil; {
		select {
		case <-k.due:
		case <-ctx.Done():
			return
		}
		if sched.Sleep(ctx, gatherPause) != nil {
			return
		}
		select {
		case <-k.due:
		default:
		}
		pause = shortestPause
		if err := k.Mark(ctx); err != nil && ctx.Err() == nil {
			k.failures.Warn("cannot mark the metadata's progress in the log directories; retrying", "error", err)
			pause = retryPause
			k.Changed()
		}
	}
}

// Mark makes one now. It must not be called while Run runs.
func (k *Keeper) Mark(ctx context.Context) error {
	mark, err := k.count(ctx)
	if err != nil {
		return err
	}
	return k.write(mark)
}

// write does not let a directory that has stalled keep the marks from the others, or the broker from hearing of an older store.
func (k *Keeper) write(mark logdir.Mark) (err error) {
	dirs := k.opts.Dirs()
	outcomes, begun := make(chan error, len(dirs)), 0
	for _, dir := range dirs {
		if _, busy := k.writing.LoadOrStore(dir, nil); busy {
			continue
		}
		begun++
		go func() {
			err := vfs.ReplaceFile(k.opts.Disk, filepath.Join(dir, logdir.MarkFile), mark.Encode())
			k.writing.Delete(dir)
			outcomes <- err
		}()
	}
	late := time.After(diskPatience)
	for range begun {
		select {
		case failure := <-outcomes:
			err = errors.Join(err, failure)
		case <-late:
			return err // The engine reports a stall.
		}
	}
	return err
}

// count returns the next mark, once the store has it.
func (k *Keeper) count(ctx context.Context) (logdir.Mark, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for {
		stored, err := k.verifyLocked(ctx)
		if err != nil {
			return k.own, err
		}
		next := k.own
		next.Generation, next.Count = stored.Generation.Number, max(stored.Count, k.own.Count)+1
		if k.settingsChanged.Swap(false) {
			next.SettingsCount = next.Count
		}
		if _, err = k.opts.Store.Multi(ctx, stored.CountTo(next.Count)...); err == nil {
			k.own = next
			return next, nil
		}
		if next.SettingsCount == next.Count {
			k.settingsChanged.Store(true)
		}
		if !znode.Overtaken(err) {
			return k.own, err
		}
	}
}
