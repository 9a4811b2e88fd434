package engine

import (
	"bytes"
	"maps"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
)

// verifyStarts holds what was read from the checkpoint of starts against its copy, and returns the starts to go by.
func (d *directory) verifyStarts(read logdir.Offsets, intact bool) (logdir.Offsets, error) {
	starts, sound, err := layout.ReadStartsCopy(d.fs, d.path)
	if err != nil || !sound {
		return read, err
	}
	d.checkpointed[layout.StartsCopy] = starts.Encode()
	if intact && maps.Equal(read, starts) {
		return starts, nil
	}
	d.logger.Warn("restoring a damaged checkpoint file from its copy", "file", logdir.LogStartCheckpoint, "copy", layout.StartsCopy)
	delete(d.checkpointed, logdir.LogStartCheckpoint)
	if err := layout.RestoreStarts(d.fs, d.path, starts); err != nil {
		return starts, ignoreFull(d.fault(err))
	}
	d.checkpointed[logdir.LogStartCheckpoint] = starts.Encode()
	return starts, nil
}

// hasStartsCopy needs checkpointMu, once logs are being loaded.
func (d *directory) hasStartsCopy() bool { return d.checkpointed[layout.StartsCopy] != nil }

// forgetStartsCopy comes before the checkpoint of starts is replaced, which overwrites the copy. It needs checkpointMu.
func (d *directory) forgetStartsCopy() { delete(d.checkpointed, layout.StartsCopy) }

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
