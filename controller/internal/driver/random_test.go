package driver_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

var histories = flag.Uint64("histories", 60, "how many seeds TestRandomHistories runs")

const (
	stepsPerHistory = 150
	randomBrokers   = 4
)

// TestRandomHistories runs seeded histories of failures and requests, with watches and requests
// arriving late, against the invariants.
func TestRandomHistories(t *testing.T) {
	count := *histories
	if testing.Short() {
		count /= 6
	}
	for seed := range count {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { runHistory(t, seed) })
	}
}

func TestHistoriesReplay(t *testing.T) {
	for seed := range uint64(5) {
		first := runHistory(t, seed)
		if again := runHistory(t, seed); again != first {
			t.Errorf("seed %d gave two transcripts", seed)
		}
	}
}

type history struct {
	*cluster
	rng    *rand.Rand
	topics int // How many have been created. Names are not reused, as the model keeps stray logs.
}

func runHistory(t *testing.T, seed uint64) (transcript string) {
	t.Helper()
	h := &history{cluster: newCluster(t), rng: rand.New(rand.NewPCG(seed, 0))}
	h.do("start 1 2 3 4")
	h.do("elect")
	for range stepsPerHistory {
		h.step()
		if h.rng.IntN(2) == 0 {
			h.catchUp()
		}
		for range h.rng.IntN(8) {
			h.deliver(h.broker())
		}
		if h.rng.IntN(8) == 0 {
			h.rest()
			h.checkAtRest()
		}
	}
	return h.transcript.String()
}

func (h *history) do(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	h.printf("> %s", line)
	h.run(line)
}

func (h *history) rest() {
	for h.do("wait"); h.driver == nil; h.do("wait") {
		h.do("elect")
	}
}

func (h *history) broker() int32 { return 1 + h.rng.Int32N(randomBrokers) }

func (h *history) replicas() string {
	var ids []string
	for _, i := range h.rng.Perm(randomBrokers)[:1+h.rng.IntN(3)] {
		ids = append(ids, fmt.Sprint(i+1))
	}
	return strings.Join(ids, ",")
}

// partition picks one of the latest topics' partitions, which need not exist.
func (h *history) partition() kafka.Partition {
	return kafka.Partition{Topic: fmt.Sprint("t", h.topics-h.rng.IntN(3)), Index: h.rng.Int32N(3)}
}

func (h *history) step() {
	if h.topics < 3 || h.rng.IntN(25) == 0 {
		h.topics++
		h.do("topic t%d %s %s", h.topics, h.replicas(), h.replicas())
	}
	if h.topics < 3 {
		return
	}
	switch h.rng.IntN(3) {
	case 0:
		h.fault()
	case 1:
		h.operate()
	default:
		h.replicate()
	}
}

func (h *history) fault() {
	switch id, p := h.broker(), h.partition(); h.rng.IntN(12) {
	case 0, 1:
		h.do("start %d min-isr=2", id)
	case 2:
		h.do("start %d stop=unclean", id)
	case 3:
		h.do("start %d stop=unstated", id)
	case 4:
		h.do("kill %d", id)
	case 5:
		h.do("shutdown %d", id)
	case 6:
		h.do("elect")
	case 7:
		h.do("usurp")
	case 8:
		h.do("crash-at %d", 1+h.rng.IntN(3))
	case 9:
		h.do("lose-reply")
	case 10:
		if _, hosts := h.brokers[id].replicas[p]; hosts && h.brokers[id].live() {
			h.do("break %d %s", id, p)
			h.do(`write /log_dir_event_notification/log_dir_event_ {"version":1,"broker":%d,"event":1}`, id)
		}
	case 11:
		if !h.brokers[id].stopping {
			h.do("renew %d", id)
		}
	}
}

func (h *history) operate() {
	p := h.partition()
	topic, err := znode.ReadTopic(h.ctx, h.admin, p.Topic)
	switch action := h.rng.IntN(12); {
	case action < 3:
		h.do("move %s %s", p, h.replicas())
	case action == 3:
		h.do("move %s cancel", p)
	case action == 4:
		h.do(`write /admin/reassign_partitions {"partitions":[{"topic":%q,"partition":%d,"replicas":[%s]}]}`, p.Topic, p.Index, h.replicas())
	case action == 5:
		h.do(`write /admin/preferred_replica_election {"partitions":[{"topic":%q,"partition":%d}]}`, p.Topic, p.Index)
	case action == 6:
		h.do("leaders unclean %s", p)
	case action == 7:
		h.do("pass 40")
		h.do("rebalance 10")
	case action == 8 && h.rng.IntN(2) == 0:
		h.do("write /admin/delete_topics/%s", p.Topic)
	case action == 9 && err == nil:
		h.do("config %s unclean.leader.election.enable=%t", p.Topic, h.rng.IntN(2) == 0)
	case action == 10 && err == nil && len(topic.Partitions) < 3:
		replicas := h.replicas()
		h.printf("> add a partition to %s on %s", p.Topic, replicas)
		h.must(znode.AddPartitions(h.ctx, h.admin, topic, [][]int32{h.parseList(replicas)}))
	}
}

// replicate has a leader propose an ISR, mostly with all the followers that could have caught up.
func (h *history) replicate() {
	p := h.partition()
	state, exists := h.state(p)
	if !exists || !h.brokers[state.Leader].live() {
		return
	}
	isr := fmt.Sprint(state.Leader)
	for _, id := range h.online(p, h.brokers[state.Leader].replicas[p].Replicas) {
		if id != state.Leader && h.rng.IntN(5) > 0 {
			isr += fmt.Sprint(",", id)
		}
	}
	h.do("isr %s %s leader-epoch=%d", p, isr, state.LeaderEpoch)
}
