package modern

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
)

// consumer is a client that follows the protocol. It gives up all it has once its session may be over.
type consumer struct {
	classic.Caller
	topics   []string
	regex    string
	epoch    int32
	told     []kafka.PartitionID
	owned    []kafka.PartitionID
	unsure   bool      // an answer was lost, so it repeats everything
	answered time.Time // when it sent the last heartbeat that it knows the answer to
}

type history struct {
	*world
	consumers []*consumer
	lives     int
}

func (h *history) reset(c *consumer) { c.epoch, c.told, c.owned = 0, nil, nil }

func (h *history) restart(c *consumer) {
	h.lives++
	c.MemberID = strconv.Itoa(h.lives)
	h.reset(c)
}

func (h *history) request(c *consumer) Heartbeat {
	req := Heartbeat{Caller: c.Caller, Epoch: c.epoch, RebalanceTimeoutMs: -1, Owned: append([]kafka.PartitionID{}, ordered(slices.Concat(c.owned, c.told))...)}
	if c.epoch == 0 || c.unsure {
		req.Topics, req.Regex, req.RebalanceTimeoutMs = slices.Clone(c.topics), new(c.regex), int32(time.Hour.Milliseconds())
	}
	return req
}

// heartbeat sends one whose answer arrives.
func (h *history) heartbeat(t *rapid.T, c *consumer) {
	standing, err := h.beat(t, h.request(c))
	switch {
	case errors.Is(err, kerr.FencedMemberEpoch) || errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.FencedInstanceID):
		h.reset(c)
	case errors.Is(err, kerr.UnreleasedInstanceID):
	case err != nil:
		t.Fatalf("%v", err)
	default:
		c.epoch, c.unsure, c.answered = standing.Epoch, false, h.now
		if standing.Tell {
			c.told = standing.Assignment
			c.owned = ordered(slices.Concat(c.owned, c.told)) // it takes at once, and gives up later
		}
	}
}

func (h *history) pass(d time.Duration) {
	h.wait(d)
	for _, c := range h.consumers {
		if h.now.Sub(c.answered) >= testSession {
			h.reset(c)
		}
	}
}

func (h *history) actions() map[string]func(*rapid.T) {
	some := func(t *rapid.T) *consumer {
		return h.consumers[rapid.IntRange(0, len(h.consumers)-1).Draw(t, "consumer")]
	}
	beat := func(t *rapid.T) { h.heartbeat(t, some(t)) }
	names := []string{"a", "b", "c"}
	return map[string]func(*rapid.T){
		"beat": beat, "beat again": beat, "beat once more": beat,
		"give up": func(t *rapid.T) { c := some(t); c.owned = c.told },
		"lose an answer": func(t *rapid.T) {
			c, stored := some(t), len(h.log)
			_, _ = h.beat(t, h.request(c))
			c.unsure = true
			if h.store(); rapid.Bool().Draw(t, "in a crash") {
				h.failOver(t, rapid.IntRange(stored, len(h.log)).Draw(t, "records"))
			}
		},
		"leave": func(t *rapid.T) {
			c := some(t)
			epoch := int32(leaving)
			if c.InstanceID != nil && rapid.Bool().Draw(t, "for a while") {
				epoch = pausing
			}
			_, _ = h.beat(t, Heartbeat{Caller: c.Caller, Epoch: epoch})
			h.restart(c)
		},
		"die": func(t *rapid.T) { h.restart(some(t)) },
		"subscribe": func(t *rapid.T) {
			c := some(t)
			c.topics = append([]string{}, rapid.SliceOfN(rapid.SampledFrom(names), 0, 3).Draw(t, "topics")...)
			c.regex, c.unsure = rapid.SampledFrom([]string{"", "[ab]", "."}).Draw(t, "regex"), true
		},
		"change a topic": func(t *rapid.T) {
			name := rapid.SampledFrom(names).Draw(t, "topic")
			h.setTopic(name, (h.topics[name].Partitions+2)%8)
		},
		"wait": func(t *rapid.T) {
			h.pass(rapid.SampledFrom([]time.Duration{time.Second, 20 * time.Second}).Draw(t, "time"))
		},
		"fail over": func(t *rapid.T) { h.failOver(t, len(h.log)) },
		"":          h.check,
	}
}

func (h *history) check(t *rapid.T) {
	h.store()
	checkInvariants(t, h.g)
	for i, c := range h.consumers {
		for _, other := range h.consumers[:i] {
			if overlap(c.owned, other.owned) {
				t.Fatalf("%s owns %s, and %s owns %s", c.MemberID, spell(c.owned), other.MemberID, spell(other.owned))
			}
		}
	}
}

// converge lets the dead time out, and then wants every subscribed partition owned.
func (h *history) converge(t *rapid.T) {
	for range 20 {
		for _, c := range h.consumers {
			h.heartbeat(t, c)
			h.check(t)
			c.owned = c.told
		}
		h.pass(5 * time.Second)
	}
	subscribed, _ := h.g.Subscriptions()
	wanted, owned := 0, 0
	for name := range subscribed {
		wanted += int(h.topics[name].Partitions)
	}
	for _, c := range h.consumers {
		owned += len(c.owned)
	}
	if h.g.State() != classic.Stable || h.g.Size() != len(h.consumers) || owned != wanted {
		t.Fatalf("the group is %s with %d members, which own %d of %d partitions", h.g.State(), h.g.Size(), owned, wanted)
	}
}

func TestNoPartitionHasTwoOwnersAndEachGetsOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := &history{world: newWorld(Consumer)}
		h.interval = rapid.SampledFrom([]time.Duration{0, time.Second}).Draw(t, "interval")
		if rapid.Bool().Draw(t, "by range") {
			h.rules.Assignors = []string{"range"}
		}
		h.setTopic("a", 4)
		for _, instance := range []*string{nil, nil, new("x"), new("y")} {
			c := &consumer{Caller: classic.Caller{InstanceID: instance}, topics: []string{"a"}}
			h.restart(c)
			h.consumers = append(h.consumers, c)
		}
		t.Repeat(h.actions())
		h.converge(t)

		h.g.Erase()
		if h.store(); len(h.replay(t, len(h.log))) > 0 {
			t.Fatalf("an erased group leaves %v", h.replay(t, len(h.log)))
		}
	})
}
