// Package logdir knows what a log directory holds besides segments: the names
// of files and partition directories, the lock, the checkpoint files and
// partition.metadata, all as Kafka 3.9 has them.
package logdir

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// Files at the top of a log directory.
const (
	LockFile                = ".lock"
	CleanShutdownFile       = ".kafka_cleanshutdown"
	RecoveryPointCheckpoint = "recovery-point-offset-checkpoint"
	LogStartCheckpoint      = "log-start-offset-checkpoint"
	HighWatermarkCheckpoint = "replication-offset-checkpoint"
	CleanerCheckpoint       = "cleaner-offset-checkpoint"
	// RecoveredCheckpoint is our own. It lists the logs that an interrupted recovery has finished.
	RecoveredCheckpoint = "millrace-recovered-checkpoint"
	// InventoryFile is our own. It lists the logs of all the broker's directories that may hold records.
	InventoryFile = "millrace-log-inventory"
	// BallastFile is our own; see Ballast.
	BallastFile = "millrace-ballast"
	// MarkFile is our own; see Mark. Its name sorts before the embedded store's, so a copy made in that order is not ahead of it.
	MarkFile = "millrace-mark"
	// SettingsFile is our own. It has the settings of a log that package recordlog keeps.
	SettingsFile = "millrace-settings"
)

// JournalFiles are our own. After a crash they may hold acknowledged records that the segments lack.
var JournalFiles = [2]string{"millrace-journal-0", "millrace-journal-1"}

// CleanShutdownContent is what CleanShutdownFile holds; only its existence counts.
const CleanShutdownContent = `{"version":0,"brokerEpoch":-1}`

// Files in a partition directory.
const (
	EpochCheckpoint = "leader-epoch-checkpoint"
	MetadataFile    = "partition.metadata"
	SnapshotSuffix  = ".snapshot"
	// IncompleteFile is our own. The empty file says that the log has lost records which other replicas may have.
	IncompleteFile = "millrace-incomplete"
	// GapFile is our own. It counts the offsets that compaction has left between segments.
	GapFile = "millrace-gaps"
	// RecoverSuffix is our own. The empty file orders recovery from the segment of the same offset on.
	RecoverSuffix = ".recover"
	// AbortFlagSuffix is our own. The empty file says that the segment of the same offset has a .txnindex.
	AbortFlagSuffix = ".aborts"
	// JournalTokenSuffix is our own. The empty file says that entries of the journal with that number apply to the log.
	JournalTokenSuffix = ".journal" + DeletedStage
	// JournalRepairTokenSuffix names a second such file, which must be there too. Repairs remove this one.
	JournalRepairTokenSuffix = ".journal.repair"
	// ResumeSuffix is our own, and follows offset 0. The file says where recovery may begin inside a segment.
	ResumeSuffix = ".resume" + DeletedStage
	// CutSuffix is our own. The file holds bytes that recovery cut from the log.
	CutSuffix = ".cut"
)

// Stages that follow a segment file's full name.
const (
	CleanedStage = ".cleaned"
	SwapStage    = ".swap"
	DeletedStage = ".deleted"
)

// Role is what a partition directory is for.
type Role string

// The roles; all but Current end the directory's name.
const (
	Current Role = ""
	Deleted Role = "delete"
	Future  Role = "future"
	Stray   Role = "stray" // Neither served nor erased.
	// Superseded is a Stray whose name can be found again, so that it can go once its successor has caught up.
	Superseded Role = "superseded"
)

// MaxNameLength is the longest name that a directory can have.
const MaxNameLength = 255

// DirName returns a name for a directory, which for any role but Current and Superseded is new each time.
func DirName(p kafka.Partition, role Role) string {
	if role == Current {
		return p.String()
	}
	var unique [16]byte
	if role == Superseded {
		sum := sha256.Sum256([]byte(p.String())) // A long topic's name is cut short below.
		unique, role = [16]byte(sum[:]), Stray
	} else {
		_, _ = rand.Read(unique[:]) // It never fails.
	}
	suffix := "-" + strconv.Itoa(int(p.Index)) + "." + hex.EncodeToString(unique[:]) + "-" + string(role)
	if role == Future {
		return p.Topic + suffix
	}
	return p.Topic[:min(len(p.Topic), MaxNameLength-len(suffix))] + suffix
}

var roleSuffix = regexp.MustCompile(`^(.+)\.[^.]+-(delete|future|stray)$`)

// ParseDirName undoes DirName. KRaft's metadata log is not a partition.
func ParseDirName(name string) (p kafka.Partition, role Role, ok bool) {
	if last := len(name) - 1; last >= 0 && name[last] > '9' {
		m := roleSuffix.FindStringSubmatch(name)
		if m == nil {
			return p, role, false
		}
		name, role = m[1], Role(m[2])
	}
	dash := strings.LastIndexByte(name, '-')
	if dash < 0 {
		return p, role, false
	}
	index, err := strconv.ParseInt(name[dash+1:], 10, 32)
	p = kafka.Partition{Topic: name[:dash], Index: int32(index)}
	return p, role, err == nil && p.Valid() && p.String() == name && p.Topic != kafka.KRaftTopic
}
