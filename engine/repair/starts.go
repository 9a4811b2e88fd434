package repair

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// verifyStarts goes by the copy of the checkpoint of starts where the two differ, as a broker does.
func (d *logDir) verifyStarts(fsys vfs.FS) error {
	const name = logdir.LogStartCheckpoint
	starts, sound, err := layout.ReadStartsCopy(fsys, d.path)
	if err != nil || !sound {
		return err
	}
	malformed := d.bad[name] != nil && !errors.Is(d.bad[name], fs.ErrNotExist)
	if malformed || !maps.Equal(d.checkpoints[name], starts) {
		d.checkpoints[name], d.wrongStarts = starts, true
		delete(d.bad, name)
	}
	return nil
}

// checkStarts plans the restoring of a checkpoint of starts that differs from its copy.
func (d *logDir) checkStarts(fsys vfs.FS, only string) (plan plan) {
	path := filepath.Join(d.path, logdir.LogStartCheckpoint)
	if !d.wrongStarts || d.live || (only != "" && only != path) { // A broker may have written between the two reads.
		return plan
	}
	plan.damage(Finding{File: path, Problem: "it differs from its checksummed copy", Remedy: "restore it from " + layout.StartsCopy})
	plan.then(func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		return layout.RestoreStarts(fsys, d.path, d.checkpoints[logdir.LogStartCheckpoint])
	})
	return plan
}
