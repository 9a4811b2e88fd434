package simulation

import (
	"errors"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

var partition = kafka.Partition{Topic: "t"}

// topic is what has been observed of one topic, from its creation until another takes its name.
type topic struct {
	*world
	id       kafka.TopicID
	deleting bool
	state    znode.State

	mirrors   [brokerCount]mirror
	leaders   map[int32]int32 // by leader epoch
	lastLed   map[*process]int32
	committed []string // by offset: what was acknowledged, or seen below a high watermark
	acks      int

	// damaged is set for a replica that may have lost data, and has not yet copied it again. In disk mode a power cut does not count.
	damaged [brokerCount]bool
	// lost has the committed values that no leader need have, which only replication mode allows.
	lost map[string]bool
	// stranded has, by offset, those of them that a replica still holds, and must not erase.
	stranded [brokerCount]map[int64]string
}

func (w *world) createTopic() {
	t := &topic{world: w, id: kafka.TopicID{1}, state: znode.State{Leader: znode.NoLeader}, leaders: map[int32]int32{}, lastLed: map[*process]int32{}}
	t.lost = map[string]bool{}
	if w.topic != nil {
		t.id[0] = w.topic.id[0] + 1
	}
	replicas := w.someReplicas()
	w.note("topic %d is created on %v", t.id[0], replicas)
	_, err := znode.CreateTopic(w.t.Context(), w.admin, znode.NewTopic{
		Name: partition.Topic, ID: t.id, Replicas: [][]int32{replicas}, Config: w.someConfig(2),
	})
	w.must(err)
	w.topic = t
}

// delete also creates the next topic, once the name is free.
func (t *topic) delete() {
	if t.deleting {
		return
	}
	t.deleting = true
	t.must(znode.MarkForDeletion(t.t.Context(), t.admin, partition.Topic)...)
	t.every(time.Second, "", func() bool {
		gone := t.topicIsGone()
		if gone {
			t.createTopic()
		}
		return !gone
	})
}

func (w *world) topicIsGone() bool {
	_, exists, err := w.admin.Exists(w.t.Context(), znode.TopicPath(partition.Topic))
	w.must(err)
	return !exists
}

// check runs after every step.
func (t *topic) check() {
	if t.deleting {
		return
	}
	changed := t.readState()
	for id, n := range t.nodes {
		if n.process == nil {
			continue
		}
		log, err := n.process.handlers.Engine.Log(partition)
		if err != nil || log.TopicID() != t.id {
			log = nil
		}
		moved, err := t.mirrors[id].update(log)
		if t.must(err); moved {
			changed = true
			t.checkLog(id)
		}
	}
	if changed {
		t.checkElectable()
	}
}

func (t *topic) readState() (changed bool) {
	p := partition
	stat, exists, err := t.admin.Exists(t.t.Context(), znode.StatePath(p))
	if t.must(err); !exists || stat.Mzxid == t.state.Written {
		return false
	}
	states, _, err := znode.ReadStates(t.t.Context(), t.admin, []kafka.Partition{p})
	t.must(err)
	before, after := t.state, states[p]
	t.note("stored: %+v", after)
	switch {
	case t.state.Written == 0:
	case after.LeaderEpoch < before.LeaderEpoch || after.ControllerEpoch < before.ControllerEpoch:
		t.broken("an epoch fell from %+v to %+v", before, after)
	case after.LeaderEpoch == before.LeaderEpoch && after.Leader != before.Leader:
		t.broken("the leader changed within an epoch, from %+v to %+v", before, after)
	}
	t.state = after
	return true
}

func (t *topic) checkLog(id int) {
	m := &t.mirrors[id]
	t.note("log of %d: %+v", id, m.bounds)
	if m.bounds.Start > m.bounds.HighWatermark || m.bounds.HighWatermark > m.bounds.End {
		t.broken("the bounds of broker %d are out of order: %+v", id, m.bounds)
	}
	t.checkStranded(id)
	for offset := m.bounds.Start; offset < m.bounds.HighWatermark; offset++ {
		if value := m.values[offset]; value != "" { // checkElectable judges a gap
			t.commit(offset, value)
		}
	}
}

func (t *topic) commit(offset int64, value string) {
	if t.lost[value] {
		return
	}
	for int64(len(t.committed)) <= offset {
		t.committed = append(t.committed, "")
	}
	if known := t.committed[offset]; known != "" && known != value {
		t.broken("offset %d is committed as both %q and %q", offset, known, value)
	}
	t.committed[offset] = value
}

func (t *topic) acknowledged(log *engine.Log, offset int64, value string) {
	if log.TopicID() == t.id && !t.deleting {
		t.note("%q is acknowledged at %d", value, offset)
		t.acks++
		t.commit(offset, value)
		t.checkElectable()
	}
}

// firstLacking returns the first committed offset whose record a replica does not hold, or -1.
func (t *topic) firstLacking(id int32) int {
	for offset, value := range t.committed {
		if value != "" && t.mirrors[id].lacks(int64(offset), value) {
			return offset
		}
	}
	return -1
}

// checkElectable holds every replica that the stored state trusts to all that is committed. One that has
// lost data is trusted until the controller hears of its restart, and elected sees that it does not lead.
func (t *topic) checkElectable() {
	for _, n := range t.nodes {
		switch lacking := t.firstLacking(n.id); {
		case !t.damaged[n.id]:
			if t.trusts(n.id) && lacking >= 0 {
				t.broken("broker %d is electable without the committed offset %d", n.id, lacking)
			}
		case lacking < 0 && n.process != nil && t.mirrors[n.id].log != nil:
			t.damaged[n.id] = n.vouchesForEarlierLife()
		case t.durability == "replication":
			t.excuseLostTail()
		}
	}
}

func (t *topic) trusts(id int32) bool {
	if slices.Contains(t.state.Outlasted, id) {
		current, err := znode.ControllerEpoch(t.t.Context(), t.admin)
		t.must(err)
		return current <= t.state.ControllerEpoch+1
	}
	return slices.Contains(t.state.Eligible, id) || slices.Contains(t.state.ISR, id) && !slices.Contains(t.state.Unsure, id)
}

// excuseLostTail forgets the committed records beyond the best replica's. One that is down counts with what it last had.
func (t *topic) excuseLostTail() {
	kept, replicas := 0, t.assignment().Replicas
	for _, id := range replicas {
		lacking := t.firstLacking(id)
		if lacking < 0 {
			return
		}
		kept = max(kept, lacking)
	}
	best := kept
	for _, id := range replicas {
		// A log with a hole may go further than the best, and no election can serve the records of both.
		if log := t.mirrors[id].log; log != nil && log.Replica().Incomplete() && t.mirrors[id].bounds.End > int64(kept) {
			kept = min(kept, t.firstLacking(id))
		}
	}
	t.strand(kept, best)
	t.note("LOST on every replica: the offsets from %d on", kept)
	for _, value := range t.committed[kept:] {
		t.lost[value] = true
	}
	t.committed = t.committed[:kept]
}

func (t *topic) canSpare(n *machine) bool {
	return slices.ContainsFunc(t.state.ISR, func(id int32) bool { return id != n.id && !t.damaged[id] && t.trusts(id) })
}

func (t *topic) assignment() znode.Assignment {
	node, err := znode.ReadTopic(t.t.Context(), t.admin, partition.Topic)
	if !errors.Is(err, store.ErrNoNode) {
		t.must(err)
	}
	return node.Partitions[partition.Index]
}

func (t *topic) elected(p *process, log *engine.Log, epoch int32) {
	if log.TopicID() != t.id || t.deleting {
		return
	}
	t.checkElectable()
	t.note("%d leads epoch %d", p.id, epoch)
	if other, taken := t.leaders[epoch]; taken && other != p.id {
		t.broken("brokers %d and %d have both led epoch %d", other, p.id, epoch)
	}
	if last := t.lastLed[p]; epoch < last {
		t.broken("broker %d leads epoch %d after epoch %d", p.id, epoch, last)
	}
	if lacking := t.firstLacking(p.id); epoch == t.state.LeaderEpoch && lacking >= 0 {
		t.broken("broker %d leads without the committed offset %d", p.id, lacking)
	}
	t.leaders[epoch], t.lastLed[p] = p.id, epoch
}

// unrest says what keeps the partition from being fully replicated and at rest, or is nil.
func (t *topic) unrest() error {
	if t.deleting || t.state.Leader == znode.NoLeader {
		return errors.New("there is no leader, or the deletion has not ended")
	}
	end := t.mirrors[t.state.Leader].bounds.End
	for _, id := range t.state.ISR {
		if bounds := t.mirrors[id].bounds; bounds.HighWatermark != end || bounds.End != end {
			return errors.New("a replica lags")
		}
	}
	assignment := t.assignment()
	if len(assignment.Adding)+len(assignment.Removing) > 0 || len(assignment.Replicas) != len(t.state.ISR) {
		return errors.New("a replica is out of sync, or the reassignment has not ended")
	}
	for _, n := range t.nodes {
		if _, log := n.process.leading(); n.process == nil || (log != nil) != (n.id == t.state.Leader) {
			return errors.New("a broker is down, or wrong about whether it leads")
		}
	}
	return nil
}
