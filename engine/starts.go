package engine

import (
	"bytes"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// verifyStarts holds what was read from the checkpoint of starts against its copy, and returns the starts to go by.
// On a full disk a damaged checkpoint stays so until releaseStartsCopy.
func (d *directory) verifyStarts(read logdir.Offsets, intact bool) (logdir.Offsets, error) {
	starts, err := d.mendStarts(read, intact)
	return starts, ignoreFull(err)
}

func (d *directory) mendStarts(read logdir.Offsets, intact bool) (logdir.Offsets, error) {
	starts, err := layout.VerifyStarts(d.fs, d.path, read, intact)
	switch {
	case vfs.IsExhausted(err):
		return nil, err
	case err != nil:
		d.logger.Warn("ignoring the unreadable copy of a checkpoint file", "copy", layout.StartsCopy, "error", err)
	case starts.Confirmed:
		d.checkpointed[layout.StartsCopy] = starts.Encode()
	case starts.Overruled:
		d.logger.Warn("restoring a damaged checkpoint file from its copy", "file", logdir.LogStartCheckpoint, "copy", layout.StartsCopy)
		delete(d.checkpointed, logdir.LogStartCheckpoint)
		if err := layout.RestoreStarts(d.fs, d.path, starts.Offsets); err != nil {
			return starts.Offsets, d.fault(err)
		}
		d.checkpointed[logdir.LogStartCheckpoint] = starts.Encode()
	}
	return starts.Offsets, nil
}

// hasStartsCopy reports whether checkpoint and copy are known to agree. It needs checkpointMu, once logs are being loaded.
func (d *directory) hasStartsCopy() bool { return d.checkpointed[layout.StartsCopy] != nil }

// releaseStartsCopy comes before the checkpoint of starts is replaced, which overwrites the copy.
// It fails while the copy alone has the right starts. It needs checkpointMu.
func (d *directory) releaseStartsCopy() error {
	if d.checkpointed[logdir.LogStartCheckpoint] == nil {
		read, intact, err := d.readOffsets(logdir.LogStartCheckpoint)
		if err != nil {
			return err
		}
		if _, err := d.mendStarts(read, intact); err != nil {
			return err
		}
	}
	delete(d.checkpointed, layout.StartsCopy)
	return nil
}

// copyStarts follows a checkpoint of the starts. On a full disk it is left to the next. It needs checkpointMu.
func (d *directory) copyStarts() error {
	checkpoint := d.checkpointed[logdir.LogStartCheckpoint]
	if bytes.Equal(checkpoint, d.checkpointed[layout.StartsCopy]) {
		return nil
	}
	if err := layout.WriteStartsCopy(d.fs, d.path, checkpoint); err != nil {
		return ignoreFull(d.fault(err))
	}
	d.checkpointed[layout.StartsCopy] = checkpoint
	return nil
}
