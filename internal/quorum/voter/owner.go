package voter

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
)

// etcd takes its identity from its copy. Two processes with the same one could vote twice in an election,
// and each be counted for what only the other has stored.

const ownerName = "owner"

// claim refuses a copy that is another node's, as on a disk that was cloned or mixed up.
func claim(dir quorum.Dir, node int32, hasCopy bool) error {
	text, _ := config.ReadAtMost(dir.Join(ownerName), 100) // What cannot be read is written again.
	owner, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 32)
	if err == nil && hasCopy && int32(owner) != node {
		return fmt.Errorf("%s is node %d's, and this is node %d; correct node.id, or remove that directory if it is a clone", dir, owner, node)
	}
	return quorum.Overwrite(dir.Join(ownerName), fmt.Appendf(nil, "%d\n", node))
}

// hear refuses a voter whose id another process is using. Without a presence, its etcd is not let in.
func (v *Voter) hear(who *guest, hello quorum.Hello) error {
	if hello.Running && v.isClone(hello) || !v.guests.hear(who, hello) {
		return errNotSole(hello)
	}
	return nil
}

// admitPeer does the same for a raft connection.
func (v *Voter) admitPeer(hello quorum.Hello) error {
	if v.isClone(hello) || !v.guests.admitPeer(hello) {
		return errNotSole(hello)
	}
	return nil
}

func (v *Voter) isClone(hello quorum.Hello) bool {
	return hello.Node == v.settings.Node && hello.Life != v.options.Life
}

func errNotSole(hello quorum.Hello) error {
	return fmt.Errorf("another process is voter %d; give each node its own node.id and directories", hello.Node)
}
