package layout

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// StartsCopy is a checksummed copy of the checkpoint of log starts. That has no checksum of its own, and one wrong
// digit in it would delete records or bring deleted ones back.
//
// The copy has the name of the checkpoint's temporary file. Kafka, every release of Millrace and `millrace log` write
// a new checkpoint there and then rename it, so whoever changes the checkpoint also removes the copy. Where a sound
// copy exists and the two differ, the checkpoint is therefore damaged.
const StartsCopy = logdir.LogStartCheckpoint + vfs.TempSuffix

const checksumLineSize = len("crc32 01234567\n")

func withChecksum(checkpoint []byte) []byte {
	return fmt.Appendf(bytes.Clone(checkpoint), "crc32 %08x\n", crc32.ChecksumIEEE(checkpoint))
}

func decodeStartsCopy(data []byte) (starts logdir.Offsets, sound bool) {
	checkpoint := data[:max(len(data)-checksumLineSize, 0)]
	if !bytes.Equal(withChecksum(checkpoint), data) {
		return nil, false
	}
	starts, err := logdir.DecodeOffsets(checkpoint)
	return starts, err == nil
}

// ReadStartsCopy returns the starts in a log directory's copy, if it has a sound one.
func ReadStartsCopy(fsys vfs.FS, dir string) (starts logdir.Offsets, sound bool, err error) {
	data, err := logdir.ReadText(fsys, filepath.Join(dir, StartsCopy))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	starts, sound = decodeStartsCopy(data)
	return starts, sound, nil
}

// WriteStartsCopy durably copies a checkpoint that is already on disk.
func WriteStartsCopy(fsys vfs.FS, dir string, checkpoint []byte) error {
	return overwrite(fsys, filepath.Join(dir, StartsCopy), withChecksum(checkpoint))
}

// RestoreStarts durably mends the checkpoint. It writes in place, so that the copy outlasts a crash meanwhile.
func RestoreStarts(fsys vfs.FS, dir string, starts logdir.Offsets) error {
	return overwrite(fsys, filepath.Join(dir, logdir.LogStartCheckpoint), starts.Encode())
}

func overwrite(fsys vfs.FS, path string, data []byte) error {
	if err := vfs.WriteFile(fsys, path, data); err != nil {
		return err
	}
	commit := vfs.Commit{FS: fsys}
	commit.SyncFile(path)
	commit.SyncDir(filepath.Dir(path))
	return commit.Run()
}
