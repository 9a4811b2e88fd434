package znode

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
)

// MarksPath has the store's [Generation], and a child for each broker with the number of marks that it has made.
// Only that broker counts on, so a store that has gone back in time never catches up with it. Kafka ignores these nodes.
const MarksPath = "/cluster/millrace_marks"

// Generation is a stretch of a store's life. A new one begins when a command has seen to it that the
// logs are compared, after which the store may be behind the brokers' marks.
type Generation struct {
	// Number is 0 at first. Later ones are Unix milliseconds, as the old export that begins one cannot know the last.
	Number int64 `json:"generation"`
	// Accepted is the last generation that began with the operator's consent to older settings and ACLs.
	Accepted int64 `json:"accepted"`
	// OutdatedBy is a broker that has found the store to be older than its logs, or nil.
	OutdatedBy *int32 `json:"outdated_by,omitempty"`
}

func (g Generation) encode() []byte {
	return encodeJSON(struct {
		Version int `json:"version"`
		Generation
	}{1, g})
}

// Marks is what the store has of one broker's. A node that is missing or malformed reads as zero.
type Marks struct {
	Generation Generation
	Count      int64

	generation, count readNode
}

// readNode is a node as it was read.
type readNode struct {
	path string
	store.Node
}

// replace returns a write that fails if the node has changed since it was read.
func (n readNode) replace(data []byte) store.Op {
	if n.Err != nil {
		return store.Create(n.path, data, store.Persistent)
	}
	return store.Set(n.path, data, n.Stat.Version)
}

// ReadMarks returns those of a broker.
func ReadMarks(ctx context.Context, s store.Reader, broker int32) (Marks, error) {
	paths := []string{MarksPath, store.Join(MarksPath, decimal(broker))}
	nodes := s.GetEach(ctx, paths)
	for i, node := range nodes {
		if node.Err != nil && !errors.Is(node.Err, store.ErrNoNode) {
			return Marks{}, fmt.Errorf("read %s: %w", paths[i], node.Err)
		}
	}
	marks := Marks{generation: readNode{paths[0], nodes[0]}, count: readNode{paths[1], nodes[1]}}
	marks.Generation, _ = decodeJSON[Generation](nodes[0].Data)
	marks.Count, _ = decodeDecimal(nodes[1].Data, 63)
	return marks, nil
}

// CountTo returns the transaction that sets the broker's count, if that is as it was read.
func (m Marks) CountTo(count int64) []store.Op {
	set := m.count.replace(strconv.AppendInt(nil, count, 10))
	if m.generation.Err != nil {
		return []store.Op{m.generation.replace(m.Generation.encode()), set}
	}
	return []store.Op{set}
}

// Outdate returns the transaction that sets [Generation.OutdatedBy], if both nodes are as they were read.
func (m Marks) Outdate(broker int32) []store.Op {
	m.Generation.OutdatedBy = &broker
	return []store.Op{m.generation.replace(m.Generation.encode()), m.count.replace(m.count.Data)}
}

// Overtaken reports whether a transaction of [Marks] has failed because they must be read again.
func Overtaken(err error) bool {
	return errors.Is(err, store.ErrBadVersion) || errors.Is(err, store.ErrNodeExists)
}

// Consent says whether the operator takes settings and ACLs that may be older than those that the brokers last had.
type Consent bool

// The two answers.
const (
	NoConsent      Consent = false
	AcceptSettings Consent = true
)

// BeginGeneration begins one above the store's, and above known. No broker may run, and the store must have a cluster id.
func BeginGeneration(ctx context.Context, s store.Store, known int64, consent Consent) error {
	marks, err := ReadMarks(ctx, s, 0)
	if err != nil {
		return err
	}
	next := Generation{Number: max(time.Now().UnixMilli(), marks.Generation.Number+1, known+1), Accepted: marks.Generation.Accepted}
	if consent == AcceptSettings {
		next.Accepted = next.Number
	}
	if _, err := s.Multi(ctx, marks.generation.replace(next.encode())); err != nil {
		return fmt.Errorf("write %s: %w", MarksPath, err)
	}
	return nil
}
