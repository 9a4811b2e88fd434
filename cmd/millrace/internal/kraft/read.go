package kraft

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// ErrEmpty means that the log is missing or has no metadata, as on a node that was formatted and never caught up.
var ErrEmpty = errors.New("there is no metadata")

// file is a segment that begins at offset, or a snapshot of all before offset.
type file struct {
	path   string
	offset int64
	epoch  int32 // of a snapshot
}

// Read loads the newest whole snapshot in the directory of a metadata log, and replays the log from there.
// No file says how much of it was committed. A tail that was not is one that Kafka's next leader could have committed.
func Read(dir string) (*Image, error) {
	snapshots, segments, err := list(dir)
	if err != nil {
		return nil, err
	}
	r, from := &replay{Image: newImage()}, file{}
	var unreadable error
	for _, snapshot := range slices.Backward(snapshots) {
		loaded, err := loadSnapshot(snapshot)
		if err == nil {
			r, from = loaded, snapshot
			break
		}
		unreadable = cmp.Or(unreadable, err)
	}
	err = r.addLog(segments, from.epoch)
	switch {
	case unreadable != nil && (err != nil || r.End < snapshots[len(snapshots)-1].offset):
		return nil, unreadable // and the log does not make up for it
	case err != nil:
		return nil, err
	case len(r.Features) == 0 && len(r.Topics) == 0:
		return nil, fmt.Errorf("%w in %s", ErrEmpty, dir)
	}
	return r.Image, nil
}

// list returns both kinds of file in order, which their names' leading zeros see to.
func list(dir string) (snapshots, segments []file, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if offset, suffix, ok := segment.ParseName(entry.Name()); ok && suffix == ".log" {
			segments = append(segments, file{path: path, offset: offset})
		}
		id, isSnapshot := strings.CutSuffix(entry.Name(), ".checkpoint")
		offsetText, epochText, _ := strings.Cut(id, "-")
		offset, offsetErr := strconv.ParseUint(offsetText, 10, 63)
		epoch, epochErr := strconv.ParseUint(epochText, 10, 31)
		// The one at offset 0 is only what this node would have proposed, had it been the first leader.
		if isSnapshot && offsetErr == nil && epochErr == nil && offset > 0 {
			snapshots = append(snapshots, file{path, int64(offset), int32(epoch)})
		}
	}
	return snapshots, segments, vfs.IgnoreMissing(err)
}

func loadSnapshot(snapshot file) (*replay, error) {
	r := &replay{Image: newImage()}
	r.End, r.Epoch = snapshot.offset, snapshot.epoch
	torn, err := eachBatch(snapshot.path, r.addBatch)
	if err == nil && (torn > 0 || !r.atFooter || r.inRun) {
		err = fmt.Errorf("%s is cut short", snapshot.path)
	}
	return r, err
}

// addLog applies what follows a snapshot.
func (r *replay) addLog(segments []file, snapshotEpoch int32) (err error) {
	for len(segments) > 1 && segments[1].offset <= r.End {
		segments = segments[1:]
	}
	snapshotEnd := r.End
	for _, s := range segments {
		if s.offset > r.End {
			return fmt.Errorf("%s begins after offset %d, so records are missing", s.path, r.End)
		}
		r.TornBytes, err = eachBatch(s.path, func(b batch.Batch) error {
			switch {
			case r.End == snapshotEnd && (b.LastOffset() < r.End || b.LeaderEpoch() < snapshotEpoch):
				return nil // A follower that had fetched a snapshot may have stopped before it dropped its own log.
			case b.BaseOffset() != r.End || b.LeaderEpoch() < r.Epoch:
				return fmt.Errorf("offset %d of epoch %d follows offset %d of epoch %d", b.BaseOffset(), b.LeaderEpoch(), r.End-1, r.Epoch)
			}
			r.End, r.Epoch = b.LastOffset()+1, b.LeaderEpoch()
			return r.addBatch(b)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachBatch visits a file's batches. Damage is an error, unless it is a tail with no whole batch in it.
func eachBatch(path string, visit func(batch.Batch) error) (tornBytes int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	scanner := segment.NewScanner(f, path, info.Size())
	defer scanner.Release()
	for position := int64(0); position < info.Size(); {
		b, err := scanner.BatchAt(position)
		if _, damaged := errors.AsType[*segment.DamageError](err); damaged {
			if next, searchErr := scanner.Search(position+1, info.Size(), batch.Batch.Plausible); searchErr == nil && next == info.Size() {
				return info.Size() - position, nil
			}
		}
		if err != nil {
			return 0, err
		}
		position += int64(b.Size())
		if err := visit(b); err != nil {
			return 0, fmt.Errorf("%s: %w", path, err)
		}
	}
	return 0, nil
}
