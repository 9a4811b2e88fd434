package lag

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

// fakeLeader has partitions that end at 100, in which the record at offset n is 100-n seconds old.
type fakeLeader struct {
	kafka     bool // it skips our field
	errorCode int16
	hangs     atomic.Bool
	requests  atomic.Int32
	lookups   atomic.Int32
}

func (*fakeLeader) Close() {}

func (l *fakeLeader) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if l.requests.Add(1); l.hangs.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	resp := kmsg.NewPtrListOffsetsResponse()
	for _, topic := range req.(*kmsg.ListOffsetsRequest).Topics {
		answers := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answer := kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition, Offset: 100, ErrorCode: l.errorCode}
			times := timesField(&p.UnknownTags, MaxLookups)
			l.lookups.Add(int32(len(times)))
			for i, offset := range times {
				times[i] = time.Now().UnixMilli() - 1000*(100-offset)
			}
			if !l.kafka {
				setTimesField(&answer.UnknownTags, times)
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp, nil
}

// monitorOf has a partition on each leader, and for each offset a group that has committed it in all of them.
func monitorOf(t *testing.T, leaders []*fakeLeader, committed ...int64) *Monitor {
	t.Helper()
	update := &kmsg.UpdateMetadataRequest{Version: 7, TopicStates: []kmsg.UpdateMetadataRequestTopicState{{Topic: "t"}}}
	positions := make([]group.Position, len(committed))
	for id := range int32(len(leaders)) {
		update.LiveBrokers = append(update.LiveBrokers, kmsg.UpdateMetadataRequestLiveBroker{ID: id})
		states := &update.TopicStates[0].PartitionStates
		*states = append(*states, kmsg.UpdateMetadataRequestTopicPartition{Partition: id, Leader: id})
		for i, offset := range committed {
			positions[i].ID = strconv.Itoa(i)
			positions[i].Offsets = append(positions[i].Offsets,
				group.Offset{Partition: kafka.Partition{Topic: "t", Index: id}, Offset: coordrecord.Offset{Offset: offset}})
		}
	}
	cache := metadata.NewCache()
	cache.Update(update)
	m := New(Options{
		Positions: func(int) ([]group.Position, int) { return positions, 0 },
		Metadata:  cache, Connect: func(id int32) peer.Link { return leaders[id] }, Logger: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(m.Close)
	return m
}

type figures struct {
	Records int64
	Age     time.Duration
}

var unknown = figures{Unknown, Unknown}

// wantLag takes the figures of each partition of the last group, and then the group's own.
func wantLag(t *testing.T, m *Monitor, want ...figures) {
	t.Helper()
	groups, _ := m.Read()
	g := groups[len(groups)-1]
	var got []figures
	for _, p := range g.Partitions {
		got = append(got, figures{p.Records, p.Age})
	}
	if diff := cmp.Diff(want, append(got, figures{g.Records, g.Age})); diff != "" {
		t.Error(diff)
	}
}

func TestALeaderThatHangsDelaysOneReadBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, ten := &fakeLeader{}, figures{10, 10 * time.Second}
		m := monitorOf(t, []*fakeLeader{{}, stuck}, 90)
		wantLag(t, m, ten, ten, figures{20, 10 * time.Second})

		time.Sleep(minRest)
		stuck.hangs.Store(true)
		began := time.Now()
		for range 3 {
			wantLag(t, m, ten, ten, figures{20, 10 * time.Second})
		}
		if took, requests := time.Since(began), stuck.requests.Load(); took != patience || requests != 2 {
			t.Errorf("the reads took %v, and the leader has had %d requests", took, requests)
		}
		time.Sleep(requestTimeout)
		wantLag(t, m, ten, unknown, unknown)

		stuck.hangs.Store(false)
		time.Sleep(minRest)
		wantLag(t, m, ten, ten, figures{20, 10 * time.Second})
	})
}

func TestWhatALeaderDoesNotTellIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wantLag(t, monitorOf(t, []*fakeLeader{{kafka: true}}, 90), figures{10, Unknown}, figures{10, Unknown})
		wantLag(t, monitorOf(t, []*fakeLeader{{kafka: true}}, 120), figures{}, figures{})
		wantLag(t, monitorOf(t, []*fakeLeader{{errorCode: kerr.TopicAuthorizationFailed.Code}}, 90), unknown, unknown)
	})
}

func TestMoreReadersOfAPartitionThanOneRequestHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		committed := make([]int64, MaxLookups+5)
		for i := range committed {
			committed[i] = int64(i % 100)
		}
		groups, _ := monitorOf(t, []*fakeLeader{{}}, committed...).Read()
		for i, offset := range committed {
			if g := groups[i]; g.Records != 100-offset || g.Age != time.Duration(100-offset)*time.Second {
				t.Fatalf("at offset %d: %d records, %v", offset, g.Records, g.Age)
			}
		}
	})
}

func TestMeasuringOneGroupLeavesTheOthersAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, ten := &fakeLeader{}, figures{10, 10 * time.Second}
		m := monitorOf(t, []*fakeLeader{leader}, 70, 80, 90)
		all, _ := m.opts.Positions(MaxPositions)
		wantLookups := func(want int32) {
			t.Helper()
			if got := leader.lookups.Swap(0); got != want {
				t.Errorf("the leader has looked up %d offsets, want %d", got, want)
			}
		}
		if g := m.Measure(all[:1])[0]; g.Records != 30 {
			t.Errorf("got %+v", g)
		}
		wantLookups(1)
		wantLag(t, m, ten, ten)
		wantLookups(2)

		time.Sleep(minRest)
		m.Measure(all[:1])
		wantLookups(1)
		leader.hangs.Store(true)
		wantLag(t, m, ten, ten) // the earlier measurement still stands in
	})
}

func TestGroupsThatHaveGoneAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := monitorOf(t, []*fakeLeader{{}}, 70, 80, 90)
		all, _ := m.opts.Positions(MaxPositions)
		m.Read()
		for range 2 {
			time.Sleep(maxAge / 2)
			m.Measure(all[:1])
		}
		if kept := m.leaders[0].measured; len(kept) != 1 {
			t.Errorf("kept %v", kept)
		}
	})
}

func TestAGroupWithoutOffsetsHasNoLag(t *testing.T) {
	wantLag(t, monitorOf(t, nil, 0), unknown)
}

func FuzzTimesField(f *testing.F) {
	f.Add([]byte("8 bytes.and 8 more."), uint8(1))
	f.Fuzz(func(t *testing.T, field []byte, limit uint8) {
		var tags, again kmsg.Tags
		tags.Set(timesTag, field)
		values := timesField(&tags, int(limit))
		setTimesField(&again, values)
		if len(values) != min(len(field)/8, int(limit)) || !slices.Equal(timesField(&again, len(values)), values) {
			t.Errorf("%x is read as %v", field, values)
		}
	})
}
