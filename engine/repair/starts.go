package repair

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// verifyStarts lets the copy overrule a damaged checkpoint of starts, as a broker does.
func (d *logDir) verifyStarts(fsys vfs.FS) error {
	const name = logdir.LogStartCheckpoint
	wellFormed := d.bad[name] == nil || errors.Is(d.bad[name], fs.ErrNotExist)
	starts, err := layout.VerifyStarts(fsys, d.path, d.checkpoints[name], wellFormed)
	if vfs.IsExhausted(err) { // Otherwise a copy that cannot be read counts as none.
		return err
	}
	if starts.Overruled {
		d.checkpoints[name], d.wrongStarts = starts.Offsets, true
		delete(d.bad, name)
	}
	return nil
}

// restoreStarts mends a checkpoint that the copy has overruled. It needs mu.
func (d *logDir) restoreStarts(fsys vfs.FS) error {
	if !d.wrongStarts {
		return nil
	}
	err := layout.RestoreStarts(fsys, d.path, d.checkpoints[logdir.LogStartCheckpoint])
	d.wrongStarts = err != nil
	return err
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
		return d.restoreStarts(fsys)
	})
	return plan
}
