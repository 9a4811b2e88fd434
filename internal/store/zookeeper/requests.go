package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-zookeeper/zk"

	"github.com/millrace-broker/millrace/internal/store"
)

// A server answers a request above its jute.maxbuffer by dropping the
// connection. So a large write that keeps being dropped is not sent for ever.
const largeWriteBytes, maxLargeWriteAttempts = 64 << 10, 5

// fullPath puts a valid path under the chroot.
func (s *Store) fullPath(path string) string {
	if path == "/" && s.chroot != "" {
		return s.chroot
	}
	return s.chroot + path
}

// readNode makes a library call about the node at path.
func readNode[T any](ctx context.Context, s *session, path string, call func(fullPath string) (T, error)) (value T, err error) {
	if err := store.CheckPath(path); err != nil {
		return value, err
	}
	fullPath := s.owner.fullPath(path)
	if value, err = read(ctx, s, func() (T, error) { return call(fullPath) }); err != nil {
		err = fmt.Errorf("znode %q: %w", path, err)
	}
	return value, err
}

// pipeline calls do for 0 to n-1, from enough goroutines to keep the allowed
// number of requests in flight.
func (s *session) pipeline(n int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(n, cap(s.slots)) {
		workers.Go(func() {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				do(i - 1)
			}
		})
	}
	workers.Wait()
}

func convertStat(stat *zk.Stat) store.Stat {
	if stat == nil {
		return store.Stat{}
	}
	return store.Stat{
		Czxid: stat.Czxid, Mzxid: stat.Mzxid, Version: stat.Version, CtimeMs: stat.Ctime, MtimeMs: stat.Mtime,
		EphemeralOwner: stat.EphemeralOwner, NumChildren: stat.NumChildren,
	}
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, path string) ([]byte, store.Stat, error) {
	node := s.current.Load().get(ctx, path)
	return node.Data, node.Stat, node.Err
}

// GetEach implements [store.Store].
func (s *Store) GetEach(ctx context.Context, paths []string) []store.Node {
	session, nodes := s.current.Load(), make([]store.Node, len(paths))
	session.pipeline(len(paths), func(i int) { nodes[i] = session.get(ctx, paths[i]) })
	return nodes
}

func (s *session) get(ctx context.Context, path string) store.Node {
	node, err := readNode(ctx, s, path, func(fullPath string) (store.Node, error) {
		data, stat, err := s.conn.Get(fullPath)
		return store.Node{Data: data, Stat: convertStat(stat)}, err
	})
	node.Err = err
	return node
}

// Children implements [store.Store].
func (s *Store) Children(ctx context.Context, path string) ([]string, error) {
	session := s.current.Load()
	return readNode(ctx, session, path, func(fullPath string) ([]string, error) {
		names, _, err := session.conn.Children(fullPath)
		slices.Sort(names)
		return names, err
	})
}

// Exists implements [store.Store].
func (s *Store) Exists(ctx context.Context, path string) (store.Stat, bool, error) {
	session := s.current.Load()
	stat, err := readNode(ctx, session, path, func(fullPath string) (*zk.Stat, error) {
		exists, stat, err := session.conn.Exists(fullPath)
		if !exists || err != nil {
			return nil, err
		}
		return stat, nil
	})
	return convertStat(stat), stat != nil, err
}

// Multi implements [store.Store].
func (s *Store) Multi(ctx context.Context, ops ...store.Op) ([]store.Result, error) {
	return s.current.Load().multi(ctx, ops)
}

// MultiEach implements [store.Store].
func (s *Store) MultiEach(ctx context.Context, txns [][]store.Op) []store.Outcome {
	session, outcomes := s.current.Load(), make([]store.Outcome, len(txns))
	session.pipeline(len(txns), func(i int) { outcomes[i].Results, outcomes[i].Err = session.multi(ctx, txns[i]) })
	return outcomes
}

func (s *session) multi(ctx context.Context, ops []store.Op) ([]store.Result, error) {
	if err := store.CheckTxn(ops, s.owner.chroot); err != nil {
		return nil, err
	}
	if len(ops) == 0 {
		return nil, s.interruption(ctx)
	}
	requests := make([]any, len(ops))
	for i, op := range ops {
		requests[i] = s.owner.libraryOp(op)
	}
	for lost := 0; ; lost++ {
		if size := store.Size(ops...); size > largeWriteBytes && lost == maxLargeWriteAttempts {
			return nil, maybeApplied(fmt.Errorf("%w: ZooKeeper hung up %d times on these %d bytes; check its jute.maxbuffer",
				store.ErrTooLarge, lost, size))
		}
		responses, sent, err := attempt(ctx, s, func() ([]zk.MultiResponse, error) { return s.conn.Multi(requests...) })
		if errors.Is(err, errLost) {
			continue
		}
		if err == nil && len(responses) == len(ops) {
			return s.results(ops, responses), nil
		}
		// Those before the culprit report no error, although they were undone.
		culprit := slices.IndexFunc(responses, func(r zk.MultiResponse) bool { return r.Error != nil })
		refused := culprit >= 0 && culprit < len(ops)
		if refused {
			err = &store.OpError{Index: culprit, Path: ops[culprit].Path, Err: err}
		} else if err == nil {
			err = fmt.Errorf("ZooKeeper answered %d operations of %d", len(responses), len(ops))
		}
		if lost > 0 || sent && !refused {
			err = maybeApplied(err)
		}
		return nil, err
	}
}

func maybeApplied(err error) error { return fmt.Errorf("%w (%w)", err, store.ErrMaybeApplied) }

func (s *Store) libraryOp(op store.Op) any {
	fullPath := s.fullPath(op.Path)
	// The library may read the data after an interrupted call has returned.
	data := slices.Clone(op.Data)
	switch op.Kind {
	case store.OpCreate:
		return &zk.CreateRequest{Path: fullPath, Data: data, Acl: s.aclOf(op.Path), Flags: createFlags[op.Mode]}
	case store.OpSet:
		return &zk.SetDataRequest{Path: fullPath, Data: data, Version: op.Version}
	case store.OpDelete:
		return &zk.DeleteRequest{Path: fullPath, Version: op.Version}
	}
	return &zk.CheckVersionRequest{Path: fullPath, Version: op.Version}
}

var createFlags = map[store.Mode]int32{
	store.Persistent: zk.FlagPersistent,
	store.Ephemeral:  zk.FlagEphemeral,
	store.Sequential: zk.FlagSequence,
}

func (s *session) results(ops []store.Op, responses []zk.MultiResponse) []store.Result {
	results := make([]store.Result, len(ops))
	for i, op := range ops {
		results[i] = store.Result{Path: op.Path, Stat: convertStat(responses[i].Stat)}
		if op.Kind == store.OpCreate {
			results[i].Path = strings.TrimPrefix(responses[i].String, s.owner.chroot)
		}
	}
	return results
}

// openPath is where ancient consumers write, so Kafka never protects it.
const openPath = "/consumers"

// secretPrefixes begin the paths of credentials, encrypted passwords and delegation tokens.
var secretPrefixes = []string{"/config/users", "/config/brokers", "/delegation_token/tokens"}

// aclOf returns the ACL that a Java broker gives a new node. The server replaces
// the scheme "auth" with every identity that the connection has proved.
func (s *Store) aclOf(path string) []zk.ACL {
	switch {
	case !s.options.SetACL || path == openPath:
		return zk.WorldACL(zk.PermAll)
	case slices.ContainsFunc(secretPrefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) }):
		return zk.AuthACL(zk.PermAll)
	}
	return append(zk.AuthACL(zk.PermAll), zk.WorldACL(zk.PermRead)...)
}
