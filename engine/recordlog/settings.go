package recordlog

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Settings say what a log may delete. With the zero value it keeps everything.
type Settings struct {
	// Retention deletes a segment once all its records are that old, both by their times and since they were appended.
	Retention time.Duration
	// RetentionBytes deletes the oldest segments for as long as that much is left.
	RetentionBytes int64
	// Compact keeps only the latest record of each key. A nil value stays for a day after its key's records have gone.
	Compact bool
	// SegmentBytes is the size of the files, and so the step in which records are deleted. An append must fit in one.
	// Default: 1 GiB.
	SegmentBytes int64
}

// maxAppendBytes bounds the records of one append together.
const maxAppendBytes = 64 << 20

func (s Settings) check() error {
	if min(int64(s.Retention), s.RetentionBytes, s.SegmentBytes) < 0 {
		return fmt.Errorf("a setting of %+v is negative: leave it zero for its default", s)
	}
	if 0 < s.Retention && s.Retention < time.Second {
		return fmt.Errorf("a Retention of %v is less than a second: give it a unit, as in 24 * time.Hour", s.Retention)
	}
	return nil
}

func (s Settings) config() engine.Config {
	c := engine.DefaultConfig()
	c.Durable, c.Compact, c.MaxBatchBytes = true, s.Compact, maxAppendBytes
	c.Retention = cmp.Or(s.Retention, c.Retention)
	c.RetentionBytes = cmp.Or(s.RetentionBytes, c.RetentionBytes)
	c.SegmentBytes = cmp.Or(s.SegmentBytes, c.SegmentBytes)
	return c
}

// settle returns the settings to go by: those given, which it stores, or else those stored.
func settle(dir string, given *Settings) (Settings, error) {
	path := filepath.Join(dir, logdir.SettingsFile)
	data, err := logdir.ReadText(vfs.OS{}, path)
	var stored Settings
	if err == nil {
		stored, err = decodeSettings(data)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	switch {
	case given != nil && (err != nil || stored != *given):
		return *given, vfs.ReplaceFile(vfs.OS{}, path, given.encode())
	case err != nil:
		return stored, fmt.Errorf("read %s: %w; give the settings again to replace it", path, err)
	}
	return stored, nil
}

// encode adds a checksum, as one wrong digit could delete records.
func (s Settings) encode() []byte {
	return fmt.Appendln(logdir.AppendHeader(nil, 1), s.row(), crc32.ChecksumIEEE([]byte(s.row())))
}

func (s Settings) row() string {
	return fmt.Sprintf("%d %d %t %d", s.Retention, s.RetentionBytes, s.Compact, s.SegmentBytes)
}

func decodeSettings(data []byte) (s Settings, err error) {
	rows := 0
	err = logdir.DecodeTable(data, 5, func(fields []string) bool {
		var sum uint32
		_, err := fmt.Sscan(strings.Join(fields, " "), &s.Retention, &s.RetentionBytes, &s.Compact, &s.SegmentBytes, &sum)
		rows++
		return err == nil && s.check() == nil && sum == crc32.ChecksumIEEE([]byte(s.row()))
	})
	if err == nil && rows != 1 {
		err = fmt.Errorf("%w: it has %d entries", logdir.ErrMalformed, rows)
	}
	return s, err
}
