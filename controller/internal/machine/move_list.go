package machine

import (
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// moveList mirrors /admin/reassign_partitions, which shrinks as its moves end.
type moveList struct {
	moves   []znode.Move
	version int32
	open    set[kafka.Partition] // The moves that have not ended.
	fresh   bool                 // Its moves have yet to be started.
	shrunk  bool                 // It has yet to be written back.
}

func (l *moveList) drop(name kafka.Partition) {
	if l.open.has(name) {
		delete(l.open, name)
		l.shrunk = true
	}
}

// MovesRead reports the contents of /admin/reassign_partitions.
func (m *Machine) MovesRead(moves []znode.Move, version int32) {
	m.moveList = moveList{moves: moves, version: version, fresh: true, shrunk: len(moves) == 0}
}

// MovesGone reports that /admin/reassign_partitions is missing or unreadable. Moves that have
// started go on.
func (m *Machine) MovesGone() { m.moveList = moveList{} }

func (m *Machine) startListedMoves() {
	list := &m.moveList
	if !list.fresh {
		return
	}
	list.fresh = false
	var seen set[kafka.Partition]
	for _, move := range list.moves {
		if seen.has(move.Partition) {
			continue
		}
		seen.add(move.Partition)
		p, refused := m.find(move.Topic, move.Index), noSuchPartition
		if p != nil && !p.topic.deleting {
			refused = m.move(p, move.Replicas)
		}
		if refused.err != nil {
			m.log.Warn("ignoring a reassignment", "partition", move.Partition, "reason", refused.message)
		}
		if refused.err == nil && (p.wanted != nil || isMoving(p.assignment)) {
			list.open.add(move.Partition)
		} else {
			list.shrunk = true
		}
	}
}

func (m *Machine) planMoveList() Work {
	list := &m.moveList
	if !list.shrunk {
		return nil
	}
	ended := func(move znode.Move) bool { return !list.open.has(move.Partition) }
	list.moves, list.shrunk = slices.DeleteFunc(slices.Clone(list.moves), ended), false
	write := WriteMoves{Moves: list.moves, Version: list.version}
	list.version++
	return write
}
