package store

// AnyVersion makes an operation apply whatever the node's version is.
const AnyVersion = -1

// MaxTxnBytes bounds the [Size] of a transaction. It is ZooKeeper's default
// jute.maxbuffer; the embedded store keeps to it so that whatever it holds can
// be moved to ZooKeeper.
const MaxTxnBytes = 1<<20 - 1

// Mode is the kind of node that [Create] makes.
type Mode int8

const (
	// Persistent nodes stay until they are deleted.
	Persistent Mode = iota
	// Ephemeral nodes go with their session, and cannot have children.
	Ephemeral
	// Sequential nodes are persistent, and get a rising ten-digit number
	// appended to their name.
	Sequential
)

// OpKind says what an [Op] does.
type OpKind int8

// The kinds of operation, each made by the function of the same name.
const (
	OpCreate OpKind = iota + 1
	OpSet
	OpDelete
	OpCheck
)

func (k OpKind) String() string {
	switch k {
	case OpCreate:
		return "create"
	case OpSet:
		return "set"
	case OpDelete:
		return "delete"
	case OpCheck:
		return "check"
	}
	return "unknown"
}

// Op is one step of a transaction.
type Op struct {
	Kind    OpKind
	Path    string
	Data    []byte // of a create or a set
	Mode    Mode   // of a create
	Version int32  // that the node must have, for all but a create
}

// Create makes a node, whose parent must exist.
func Create(path string, data []byte, mode Mode) Op {
	return Op{Kind: OpCreate, Path: path, Data: data, Mode: mode}
}

// Set replaces a node's data and raises its version by one.
func Set(path string, data []byte, version int32) Op {
	return Op{Kind: OpSet, Path: path, Data: data, Version: version}
}

// Delete removes a node that has no children.
func Delete(path string, version int32) Op {
	return Op{Kind: OpDelete, Path: path, Version: version}
}

// Check fails the transaction unless the node exists with the given version.
func Check(path string, version int32) Op {
	return Op{Kind: OpCheck, Path: path, Version: version}
}

// Size returns an upper bound on the bytes of a ZooKeeper request for ops.
func Size(ops ...Op) int {
	const (
		requestOverhead = 32
		opOverhead      = 64 // header, lengths, flags and an access list
	)
	size := requestOverhead
	for _, op := range ops {
		size += opOverhead + len(op.Path) + len(op.Data)
	}
	return size
}

// Pack splits groups of operations into runs of at most maxBytes each, in order. A larger group has a run to itself.
func Pack(groups [][]Op, maxBytes int) (runs [][][]Op) {
	for len(groups) > 0 {
		n, size := 1, Size(groups[0]...)
		for ; n < len(groups); n++ {
			size += Size(groups[n]...)
			if size > maxBytes {
				break
			}
		}
		runs = append(runs, groups[:n])
		groups = groups[n:]
	}
	return runs
}

// Result is what one [Op] of a successful transaction yields.
type Result struct {
	// Path is the node's path, with its number if it is sequential.
	Path string
	// Stat is filled in for a set only. To learn a new node's Czxid, follow
	// its create with a set.
	Stat Stat
}

// Outcome is the answer to one transaction of [Store.MultiEach].
type Outcome struct {
	Results []Result
	Err     error
}
