// Package metaprops reads and writes meta.properties, the file that ties a log
// directory to one broker of one cluster.
package metaprops

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/magiconair/properties"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

const name = "meta.properties"

// NoBroker is the broker id of a file that names none.
const NoBroker = -1

// ErrKRaft reports a directory that a broker in KRaft mode has formatted.
var ErrKRaft = errors.New("the directory belongs to a Kafka broker in KRaft mode")

// AdoptAdvice is what to do about [ErrKRaft].
const AdoptAdvice = "stop the whole cluster, and take it over with `millrace metadata adopt`"

// File is the content of meta.properties. Kafka before 2.4 wrote no cluster id.
type File struct {
	BrokerID    int32
	ClusterID   string
	DirectoryID string // kept for a cluster that began a migration to KRaft
	Adopted     bool   // from KRaft; see [Adopt]
}

// Path returns where a log directory keeps the file.
func Path(dir string) string { return filepath.Join(dir, name) }

// Read returns the file of a log directory, if it has one.
func Read(fsys vfs.FS, dir string) (file File, found bool, err error) {
	data, err := logdir.ReadText(fsys, Path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return File{BrokerID: NoBroker}, false, nil
	}
	if err == nil {
		file, err = parse(data)
	}
	if err != nil {
		return File{BrokerID: NoBroker}, false, fmt.Errorf("%s: %w", Path(dir), err)
	}
	return file, true, nil
}

func parse(data []byte) (File, error) {
	file, isKRaft, err := parseAny(data)
	if isKRaft {
		return File{}, ErrKRaft
	}
	return file, err
}

// parseAny reads KRaft's version too.
func parseAny(data []byte) (file File, isKRaft bool, err error) {
	loader := properties.Loader{Encoding: properties.ISO_8859_1, DisableExpansion: true}
	props, err := loader.LoadBytes(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err != nil {
		return File{}, false, err
	}
	get := func(key, fallback string) string { return strings.TrimSpace(props.GetString(key, fallback)) }
	version, idKey := get("version", "0"), "broker.id"
	switch version {
	case "0", adoptedVersion:
	case "1":
		isKRaft, idKey = true, "node.id"
	default:
		return File{}, false, fmt.Errorf("unknown version %q", version)
	}
	id, err := strconv.ParseInt(get(idKey, strconv.Itoa(NoBroker)), 10, 32)
	if err != nil || id < NoBroker {
		return File{}, isKRaft, fmt.Errorf("%s %q is not a broker id", idKey, get(idKey, ""))
	}
	file = File{int32(id), get("cluster.id", ""), get("directory.id", ""), version == adoptedVersion}
	if strings.ContainsFunc(file.ClusterID+file.DirectoryID, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' }) {
		return File{}, isKRaft, fmt.Errorf("cluster.id %q or directory.id %q is not an id", file.ClusterID, file.DirectoryID)
	}
	return file, isKRaft, nil
}

// Write replaces the file of a log directory, durably and all at once.
func Write(fsys vfs.FS, dir string, file File) error {
	return vfs.ReplaceFile(fsys, Path(dir), file.encode())
}

func (file File) encode() []byte {
	text := "version=0\n"
	if file.Adopted {
		text = adoptedComment + "version=" + adoptedVersion + "\n"
	}
	text += fmt.Sprintf("broker.id=%d\ncluster.id=%s\n", file.BrokerID, file.ClusterID)
	if file.DirectoryID != "" {
		text += "directory.id=" + file.DirectoryID + "\n"
	}
	return []byte(text)
}
