package repair

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

var checkpointNames = []string{
	logdir.RecoveryPointCheckpoint, logdir.LogStartCheckpoint, logdir.HighWatermarkCheckpoint,
	logdir.CleanerCheckpoint, logdir.RecoveredCheckpoint,
}

// withoutCheckpoint says what follows when a checkpoint's entries are lost.
var withoutCheckpoint = map[string]string{
	logdir.RecoveryPointCheckpoint: "the next recovery reads every log from its start",
	logdir.LogStartCheckpoint:      "deleted records that share a segment with live ones can be read again",
	logdir.HighWatermarkCheckpoint: "high watermarks are learnt anew",
	logdir.CleanerCheckpoint:       "compaction starts over",
	logdir.RecoveredCheckpoint:     "the interrupted recovery starts over",
}

// logDir is what a log directory's own files say. The zero value says nothing.
type logDir struct {
	path  string
	clean bool             // the broker stopped in good order
	live  bool             // a broker is writing to it
	bad   map[string]error // checkpoints that are missing or malformed
	// wrongStarts means that the checkpoint of starts is overruled by its copy.
	wrongStarts bool

	mu          sync.Mutex // Partitions are handled in parallel.
	checkpoints map[string]logdir.Offsets
}

func openLogDir(fsys vfs.FS, path string) (*logDir, error) {
	d := &logDir{path: path, bad: map[string]error{}, checkpoints: map[string]logdir.Offsets{}}
	_, err := fsys.Stat(filepath.Join(path, logdir.CleanShutdownFile))
	d.clean = err == nil
	for _, name := range checkpointNames {
		data, err := logdir.ReadText(fsys, filepath.Join(path, name))
		if err == nil {
			d.checkpoints[name], err = logdir.DecodeOffsets(data)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if err != nil {
			d.bad[name] = err
		}
	}
	return d, d.verifyStarts(fsys)
}

// offset returns a partition's entry in a checkpoint, or none.
func (d *logDir) offset(name string, p engine.Partition) int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if offset, ok := d.checkpoints[name][p]; ok {
		return offset
	}
	return none
}

// setOffset durably changes one entry.
func (d *logDir) setOffset(fsys vfs.FS, name string, p engine.Partition, offset int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if name == logdir.LogStartCheckpoint { // Replacing it overwrites the copy.
		if err := d.restoreStarts(fsys); err != nil {
			return err
		}
	}
	changed := logdir.Offsets{}
	maps.Copy(changed, d.checkpoints[name])
	changed[p] = offset
	if err := vfs.ReplaceFile(fsys, filepath.Join(d.path, name), changed.Encode()); err != nil {
		return err
	}
	d.checkpoints[name] = changed
	return nil
}

// check looks at the checkpoints as files; their entries are checked with the partitions.
func (d *logDir) check(fsys vfs.FS, only string) plan {
	plan := d.checkStarts(fsys, only)
	for _, name := range checkpointNames {
		path, err := filepath.Join(d.path, name), d.bad[name]
		if err == nil || (only != "" && only != path) {
			continue
		}
		reset := func() error { return vfs.ReplaceFile(fsys, path, logdir.Offsets{}.Encode()) }
		switch {
		case !errors.Is(err, fs.ErrNotExist):
			remedy := "empty it: " + withoutCheckpoint[name]
			plan.damage(Finding{File: path, Problem: err.Error(), Remedy: remedy, SavedAs: path + malformedSuffix})
			plan.then(func() error { return keepCopy(fsys, path) }, reset)
		case d.clean && name != logdir.CleanerCheckpoint && name != logdir.RecoveredCheckpoint:
			plan.damage(Finding{File: path, Problem: missing, Remedy: "create it empty: " + withoutCheckpoint[name]})
			plan.then(reset)
		}
	}
	return plan
}

// keepCopy saves a file that is about to be replaced.
func keepCopy(fsys vfs.FS, path string) error {
	err := vfs.With(fsys, path, os.O_RDONLY, func(f vfs.File) error {
		return vfs.WriteSynced(fsys, path+malformedSuffix, io.NewSectionReader(f, 0, maxKeptBytes))
	})
	if err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// maxKeptBytes keeps a copy of garbage from filling the disk.
const maxKeptBytes = 64 << 20
