package voter

import (
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
)

// A copy is suspect while it is being opened, and after etcd has failed on it. If the other voters have a leader, such a
// copy is replaced by theirs. The mark need not be synced: without it, the failure merely happens once more.

const (
	markName            = "condition"
	soundMark, doubtful = "sound  \n", "suspect\n"
)

func markSuspect(dir quorum.Dir, suspect bool) error {
	mark := soundMark
	if suspect {
		mark = doubtful
	}
	return quorum.Overwrite(dir.Join(markName), []byte(mark))
}

func isSuspect(dir quorum.Dir) bool {
	mark, _ := config.ReadAtMost(dir.Join(markName), int64(len(doubtful))) // Without a mark, opening the copy tells.
	return string(mark) == doubtful
}
