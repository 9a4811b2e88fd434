package logdir

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// Mark says how far the metadata store had come when a broker last wrote to it. The store has the same numbers first.
type Mark struct {
	Cluster string
	Broker  int32
	// Generation is the store's, and Count numbers the broker's marks.
	Generation, Count int64
	// SettingsCount is the first Count after the last change of settings, ACLs or credentials that the broker saw.
	SettingsCount int64
}

const markFormat = "millrace-mark/1 %q %d %d %d %d"

// Encode returns the file's bytes.
func (m Mark) Encode() []byte {
	line := fmt.Appendf(nil, markFormat, m.Cluster, m.Broker, m.Generation, m.Count, m.SettingsCount)
	return fmt.Appendf(line, " %08x\n", crc32.ChecksumIEEE(line))
}

// DecodeMark reads a [MarkFile].
func DecodeMark(data []byte) (m Mark, err error) {
	_, err = fmt.Sscanf(string(data), markFormat, &m.Cluster, &m.Broker, &m.Generation, &m.Count, &m.SettingsCount)
	if err != nil || string(m.Encode()) != string(data) {
		return Mark{}, ErrMalformed
	}
	return m, nil
}

// ReadMark returns a broker's latest mark in any of its directories, which has a Count of 0 if there is none.
// The error names the files that it had to pass over.
func ReadMark(fsys vfs.FS, dirs []string, cluster string, broker int32) (latest Mark, passedOver error) {
	latest = Mark{Cluster: cluster, Broker: broker}
	for _, dir := range dirs {
		var mark Mark
		path := filepath.Join(dir, MarkFile)
		text, err := ReadText(fsys, path)
		if err == nil {
			mark, err = DecodeMark(text)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			passedOver = errors.Join(passedOver, fmt.Errorf("%s: %w", path, err))
		case mark.Cluster == cluster && mark.Broker == broker && mark.Count > latest.Count:
			latest = mark
		}
	}
	return latest, passedOver
}
