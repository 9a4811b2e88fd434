package etcd

import (
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/millrace-broker/millrace/internal/store"
)

// draft works transactions out on the few nodes that they touch, and makes one commit of them all.
type draft struct {
	session, nowMs int64
	revision       int64 // at which it was read
	fence          int64 // that at which the session's key was written
	places         map[string]*place
	order          []*place
	undo           []func()
}

// place is a path, with or without a node.
type place struct {
	path string
	// What must be read beside the node.
	counted, numbers bool
	// The revisions at which the node and its sequence were written, or 0.
	nodeWritten, sequenceWritten int64
	placeState
}

type placeState struct {
	node
	exists                  bool
	sequence                int64
	changed, deleted, drawn bool
}

// newDraft also reads the paths that an earlier draft has used, for those that it made up of sequence numbers.
func newDraft(session, nowMs int64, txns [][]store.Op, earlier *draft) *draft {
	d := &draft{session: session, nowMs: nowMs, places: map[string]*place{}}
	for _, ops := range txns {
		for _, op := range ops {
			if op.Kind != store.OpCreate {
				p := d.at(op.Path)
				p.counted = p.counted || op.Kind != store.OpCheck
				continue
			}
			parent, _ := store.Split(op.Path)
			if p := d.at(parent); op.Mode == store.Sequential {
				p.numbers = true
			} else {
				d.at(op.Path)
			}
		}
	}
	if earlier != nil {
		for _, p := range earlier.order {
			d.at(p.path)
		}
	}
	return d
}

func (d *draft) at(path string) *place {
	p := d.places[path]
	if p == nil {
		p = &place{path: path}
		d.places[path], d.order = p, append(d.order, p)
	}
	return p
}

// ranges returns what load needs the answers to.
func (d *draft) ranges() []*pb.RequestOp {
	ranges := []*pb.RequestOp{get(sessionKey(d.session))}
	for _, p := range d.order {
		ranges = append(ranges, get(nodeKey(p.path)))
		if p.counted {
			ranges = append(ranges, countChildren(p.path))
		}
		if p.numbers {
			ranges = append(ranges, get(sequenceKey(p.path)))
		}
	}
	return ranges
}

func (d *draft) load(answer *pb.TxnResponse) (err error) {
	rest := answer.Responses
	next := func() (response *pb.ResponseOp) {
		response, rest = rest[0], rest[1:]
		return response
	}
	session := next().GetResponseRange().GetKvs()
	if len(session) == 0 {
		return store.ErrSessionExpired
	}
	d.revision, d.fence = answer.GetHeader().GetRevision(), session[0].ModRevision
	for _, p := range d.order {
		if p.node, err = nodeIn(next(), p.path); err != nil && !errors.Is(err, store.ErrNoNode) {
			return err
		}
		p.exists, p.nodeWritten = err == nil, p.stat.Mzxid
		if p.counted {
			p.stat.NumChildren = int32(next().GetResponseRange().GetCount())
		}
		if !p.numbers {
			continue
		}
		for _, kv := range next().GetResponseRange().GetKvs() {
			p.sequenceWritten = kv.ModRevision
			if p.sequence, err = decodeSequence(kv); err != nil {
				return err
			}
		}
	}
	return nil
}

// transact applies all of ops or none.
func (d *draft) transact(ops []store.Op) store.Outcome {
	d.undo = d.undo[:0]
	results := make([]store.Result, len(ops))
	for i, op := range ops {
		var err error
		if results[i], err = d.apply(op); err != nil {
			for _, undo := range slices.Backward(d.undo) {
				undo()
			}
			return store.Outcome{Err: &store.OpError{Index: i, Path: op.Path, Err: err}}
		}
	}
	return store.Outcome{Results: results}
}

// edit returns a place whose changes can be taken back.
func (d *draft) edit(p *place) *place {
	before := p.placeState
	d.undo = append(d.undo, func() { p.placeState = before })
	return p
}

func (d *draft) apply(op store.Op) (store.Result, error) {
	if op.Kind == store.OpCreate {
		path, err := d.create(op)
		return store.Result{Path: path}, err
	}
	p, result := d.places[op.Path], store.Result{Path: op.Path}
	switch {
	case !p.exists:
		return result, store.ErrNoNode
	case op.Version != store.AnyVersion && op.Version != p.stat.Version:
		return result, store.ErrBadVersion
	case op.Kind == store.OpSet:
		d.edit(p).changed = true
		p.data, p.stat.Mzxid, p.stat.MtimeMs = op.Data, 0, d.nowMs
		p.stat.Version++
		result.Stat = p.stat
	case op.Kind == store.OpDelete && p.stat.NumChildren > 0:
		return result, store.ErrNotEmpty
	case op.Kind == store.OpDelete:
		d.edit(p).placeState = placeState{changed: true, deleted: true}
		if parent, _ := store.Split(op.Path); d.places[parent] != nil {
			d.edit(d.places[parent]).stat.NumChildren--
		}
	}
	return result, nil
}

func (d *draft) create(op store.Op) (string, error) {
	parentPath, _ := store.Split(op.Path)
	parent, path := d.edit(d.places[parentPath]), op.Path
	switch {
	case !parent.exists:
		return "", store.ErrNoNode
	case parent.stat.EphemeralOwner != 0:
		return "", store.ErrEphemeralParent
	case op.Mode == store.Sequential:
		path = fmt.Sprintf("%s%0*d", path, sequenceDigits, parent.sequence)
		parent.sequence, parent.drawn = parent.sequence+1, true
	}
	p := d.edit(d.at(path))
	if p.exists {
		return "", store.ErrNodeExists
	}
	p.exists, p.changed = true, true
	p.node = node{data: op.Data, stat: store.Stat{CtimeMs: d.nowMs, MtimeMs: d.nowMs}}
	if op.Mode == store.Ephemeral {
		p.stat.EphemeralOwner = d.session
	}
	parent.stat.NumChildren++
	return path, nil
}

// commit returns what writes the changes, provided that all on which they rest still stands.
func (d *draft) commit() *pb.TxnRequest {
	txn := &pb.TxnRequest{Compare: []*pb.Compare{writtenAt(sessionKey(d.session), d.fence)}}
	for _, p := range d.order {
		key, counter := nodeKey(p.path), sequenceKey(p.path)
		txn.Compare = append(txn.Compare, writtenAt(key, p.nodeWritten))
		if p.deleted {
			txn.Compare = append(txn.Compare, noChildAfter(p.path, d.revision))
		}
		switch {
		case p.changed && p.exists:
			txn.Success = append(txn.Success, put(key, p.encode(key), p.stat.EphemeralOwner))
		case p.changed:
			txn.Success = append(txn.Success, remove(key))
		}
		switch {
		case p.drawn:
			txn.Compare = append(txn.Compare, writtenAt(counter, p.sequenceWritten))
			txn.Success = append(txn.Success, put(counter, encodeSequence(counter, p.sequence), 0))
		case p.deleted:
			txn.Success = append(txn.Success, remove(counter))
		}
	}
	return txn
}
