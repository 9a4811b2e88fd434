package layout

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// StartsCopy is a checksummed copy of the checkpoint of log starts. That has no checksum of its own, and one wrong
// digit in it would delete records or bring deleted ones back.
//
// The copy has the name of the checkpoint's temporary file. Kafka, every release of Millrace and `millrace log` write
// a new checkpoint there and then rename it, so whoever changes the checkpoint also removes the copy. Unpacking a
// backup does not, so the copy also has the checkpoint's modification time, which damage on the disk leaves as it is.
const StartsCopy = logdir.LogStartCheckpoint + vfs.TempSuffix

const (
	timeLabel        = "modified "
	checksumLineSize = len("crc32 01234567\n")
)

type startsCopy struct {
	checkpoint []byte
	starts     logdir.Offsets
	modifiedNs int64 // Of the checkpoint, or 0 if there was none.
}

func withChecksum(text []byte) []byte {
	return fmt.Appendf(bytes.Clone(text), "crc32 %08x\n", crc32.ChecksumIEEE(text))
}

func encodeStartsCopy(checkpoint []byte, modifiedNs int64) []byte {
	// The checkpoint comes first, as its header bounds how much of the file is read.
	return withChecksum(fmt.Appendf(nil, "%s%s%d\n", checkpoint, timeLabel, modifiedNs))
}

func decodeStartsCopy(data []byte) (c startsCopy, sound bool) {
	text := data[:max(len(data)-checksumLineSize, 0)]
	if !bytes.Equal(withChecksum(text), data) {
		return c, false
	}
	lastLine := bytes.LastIndexByte(bytes.TrimSpace(text), '\n') + 1
	number, labelled := bytes.CutPrefix(bytes.TrimSpace(text[lastLine:]), []byte(timeLabel))
	modifiedNs, timeErr := strconv.ParseInt(string(number), 10, 64)
	starts, err := logdir.DecodeOffsets(text[:lastLine])
	return startsCopy{text[:lastLine], starts, modifiedNs}, labelled && timeErr == nil && err == nil
}

// Starts are the log starts to go by.
type Starts struct {
	logdir.Offsets
	// Confirmed means that the copy was made of this very checkpoint, and agrees with it.
	Confirmed bool
	// Overruled means that the checkpoint is damaged, and is to be restored.
	Overruled bool
}

// VerifyStarts holds what was read from a log directory's checkpoint against the copy.
// Without a sound copy the checkpoint stands, as it does beside an error.
func VerifyStarts(fsys vfs.FS, dir string, read logdir.Offsets, wellFormed bool) (Starts, error) {
	unverified := Starts{Offsets: read}
	data, err := logdir.ReadText(fsys, filepath.Join(dir, StartsCopy))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unverified, err
	}
	c, sound := decodeStartsCopy(data)
	if !sound {
		return unverified, nil
	}
	modifiedNs, err := startsModified(fsys, dir)
	if err != nil {
		return unverified, err
	}
	damaged := !wellFormed || modifiedNs == 0 || modifiedNs == c.modifiedNs
	if !damaged && modifiedNs > c.modifiedNs {
		// Damage may have come with a write, or have been copied. A backup is seldom so like the checkpoint that it replaces.
		text, err := logdir.ReadText(fsys, filepath.Join(dir, logdir.LogStartCheckpoint))
		if err != nil {
			return unverified, err
		}
		damaged = differInOneByte(text, c.checkpoint)
	}
	starts := read
	switch {
	case damaged:
		starts = c.starts
	case modifiedNs > c.modifiedNs:
		// This is a backup that has lost its time, or damage in a file that was moved. The lower start deletes nothing.
		starts = maps.Clone(read)
		for p, start := range read {
			if copied, listed := c.starts[p]; listed {
				starts[p] = min(start, copied)
			}
		}
	}
	agrees := wellFormed && maps.Equal(read, starts)
	return Starts{Offsets: starts, Confirmed: agrees && modifiedNs == c.modifiedNs, Overruled: !agrees}, nil
}

func differInOneByte(a, b []byte) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if a[i] != b[i] {
			return bytes.Equal(a[i+1:], b[i+1:])
		}
	}
	return false
}

// startsModified returns the checkpoint's time in nanoseconds, or 0 if it is missing.
func startsModified(fsys vfs.FS, dir string) (int64, error) {
	info, err := fsys.Stat(filepath.Join(dir, logdir.LogStartCheckpoint))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	return info.ModTime.UnixNano(), err
}

// WriteStartsCopy durably copies a checkpoint that is already on disk.
func WriteStartsCopy(fsys vfs.FS, dir string, checkpoint []byte) error {
	modifiedNs, err := startsModified(fsys, dir)
	if err != nil {
		return err
	}
	return overwrite(fsys, filepath.Join(dir, StartsCopy), encodeStartsCopy(checkpoint, modifiedNs))
}

// RestoreStarts durably mends the checkpoint. It writes in place, so that the copy outlasts a crash meanwhile.
func RestoreStarts(fsys vfs.FS, dir string, starts logdir.Offsets) error {
	path := filepath.Join(dir, logdir.LogStartCheckpoint)
	modifiedNs, err := startsModified(fsys, dir)
	if err != nil {
		return err
	}
	if err = overwrite(fsys, path, starts.Encode()); err != nil {
		// With a new time, what is left could pass for a backup.
		_ = fsys.SetModTime(path, time.Unix(0, modifiedNs))
	}
	return err
}

// overwrite truncates last, as an empty checkpoint is well formed, and a full disk may not give the block back.
func overwrite(fsys vfs.FS, path string, data []byte) error {
	err := vfs.With(fsys, path, os.O_WRONLY|os.O_CREATE, func(f vfs.File) error {
		if _, err := f.WriteAt(data, 0); err != nil {
			return err
		}
		return f.Truncate(int64(len(data)))
	})
	if err != nil {
		return err
	}
	commit := vfs.Commit{FS: fsys}
	commit.SyncFile(path)
	commit.SyncDir(filepath.Dir(path))
	return commit.Run()
}
