//go:build integration

package clients

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// driver works a client library. The lines of an answer come in any order.
//
//	create TOPIC PARTITIONS
//	grow TOPIC PARTITIONS
//	delete TOPIC
//	topics                          each topic, as NAME PARTITIONS
//	set TOPIC SETTING VALUE
//	get TOPIC SETTING               the value
//	trim TOPIC OFFSET               deletes partition 0's records below OFFSET
//	produce TOPIC CODEC RECORD...   where each was written, as PARTITION OFFSET
//	transact TOPIC commit|abort GROUP OFFSET RECORD...
//	                                sends the records, and OFFSET as the group's for partition 0
//	consume TOPIC GROUP COUNT       joins, reads committed records, commits, leaves; each as OFFSET RECORD
//	offsets TOPIC GROUP             each committed offset, as PARTITION OFFSET
//	members GROUP                   the client id of each member
//	groups                          each group's name
//	delete-group GROUP
//	metric NAME                     that metric of the admin client; Java only
//
// A record is PARTITION,KEY,VALUE,HEADER, where the last is the value of the header "h".
type driver interface {
	Ask(tb testing.TB, words ...string) []string
}

const partitions = 3

// newProtocolSuffix ends the name of a client that has group.protocol=consumer.
const newProtocolSuffix = "-kip848"

// story holds a client's answers against a model of its topic, and against what another client sees.
type story struct {
	t            *testing.T
	driver       driver
	addr         string
	topic, group string
	witness      *kadm.Client

	ends   [partitions]int64
	unread []string // as the consume command shows them
}

func tellStory(t *testing.T, addr, name string, d driver) {
	t.Helper()
	s := &story{t: t, driver: d, addr: addr, topic: name, group: name + "-readers", witness: kadm.NewClient(harness.NewClient(t, []string{addr}))}
	s.createTopic()
	codecs := []string{"none", "gzip", "snappy", "lz4", "zstd"}
	if name == "kafkajs" {
		codecs = codecs[:2] // the others are separate packages
	}
	for _, codec := range codecs {
		s.produce(codec)
	}
	s.checkCompressed(len(codecs))
	s.consume()
	s.checkGroupType(strings.HasSuffix(name, newProtocolSuffix))
	s.transact()
	s.consumeAsSecondMember()
	s.cleanUp()
}

func (s *story) want(want []string, command ...string) {
	s.t.Helper()
	got := s.driver.Ask(s.t, command...)
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.t.Fatalf("%.40q answers\n%q, want\n%q", command, got, want)
	}
}

// await repeats a command until its answer has the line, or until it has not.
func (s *story) await(line string, present bool, command ...string) {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprintf("%q in the answer to %q to be %v", line, command, present), func() error {
		if got := s.driver.Ask(s.t, command...); slices.Contains(got, line) != present {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

func (s *story) createTopic() {
	s.want(nil, "create", s.topic, "2")
	s.await(s.topic+" 2", true, "topics")
	s.want(nil, "grow", s.topic, fmt.Sprint(partitions))
	s.await(fmt.Sprint(s.topic, " ", partitions), true, "topics")
	s.want(nil, "set", s.topic, "retention.ms", "86400123")
	s.await("86400123", true, "get", s.topic, "retention.ms")
}

// nextRecords returns ten records for each partition, and the places that they are due to get.
func (s *story) nextRecords(label string, visible bool) (records, places []string) {
	for i := range 10 * partitions {
		partition := i % partitions
		record := fmt.Sprintf("%d,key-%d,%s %d %s,größe-%d", partition, i, label, i, strings.Repeat("水車", 40), i)
		records, places = append(records, record), append(places, fmt.Sprint(partition, s.ends[partition]))
		if visible {
			s.unread = append(s.unread, fmt.Sprint(s.ends[partition], " ", record))
		}
		s.ends[partition]++
	}
	return records, places
}

func (s *story) produce(codec string) {
	records, places := s.nextRecords(codec, true)
	s.want(places, append([]string{"produce", s.topic, codec}, records...)...)
}

// checkCompressed looks for each codec, as clients quietly give up those that they think the broker lacks.
func (s *story) checkCompressed(codecs int) {
	reader := harness.NewClient(s.t, []string{s.addr}, kgo.ConsumeTopics(s.topic))
	defer reader.Close()
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Patience)
	defer cancel()
	stored := map[uint8]int{}
	for left := len(s.unread); left > 0; {
		fetches := reader.PollFetches(ctx)
		harness.Check(s.t, fetches.Err())
		for record := range fetches.RecordsAll() {
			stored[record.Attrs.CompressionType()]++
			left--
		}
	}
	if len(stored) != codecs {
		s.t.Errorf("records stored, by codec: %v; want %d codecs", stored, codecs)
	}
}

func (s *story) consume() {
	s.want(s.unread, "consume", s.topic, s.group, fmt.Sprint(len(s.unread)))
	s.unread = nil
	var ends []string
	for partition, end := range s.ends {
		ends = append(ends, fmt.Sprint(partition, end))
	}
	s.want(ends, "offsets", s.topic, s.group)
}

func (s *story) checkGroupType(newProtocol bool) {
	groups, err := s.witness.ListGroups(s.t.Context())
	if got := groups[s.group].GroupType; err != nil || strings.EqualFold(got, "consumer") != newProtocol {
		s.t.Errorf("the group's type is %q (%v)", got, err)
	}
}

func (s *story) transact() {
	group := s.topic + "-pipeline"
	for _, txn := range []struct{ outcome, offset, committed string }{{"commit", "5", "5"}, {"abort", "6", "5"}, {"commit", "7", "7"}} {
		records, _ := s.nextRecords(txn.outcome, txn.outcome == "commit")
		s.want(nil, append([]string{"transact", s.topic, txn.outcome, group, txn.offset}, records...)...)
		for partition := range s.ends {
			s.ends[partition]++ // the marker
		}
		harness.Eventually(s.t, "the transaction's markers", func() error {
			described, err := s.witness.DescribeTransactions(s.t.Context(), s.topic)
			if state := described[s.topic].State; err == nil && !strings.EqualFold(state, "Complete"+txn.outcome) {
				err = fmt.Errorf("its state is %q", state)
			}
			return err
		})
		s.want([]string{"0 " + txn.committed}, "offsets", s.topic, group)
	}
}

// kafkaJSBalancer is round robin under the name that KafkaJS has for it.
type kafkaJSBalancer struct{ kgo.GroupBalancer }

func (kafkaJSBalancer) ProtocolName() string { return "RoundRobinAssigner" }

// consumeAsSecondMember has the client rebalance a group that another library leads.
func (s *story) consumeAsSecondMember() {
	idle := s.topic + "-idle"
	s.want(nil, "create", idle, "1")
	leader := harness.NewClient(s.t, []string{s.addr}, kgo.ClientID("leader"), kgo.ConsumerGroup(s.group), kgo.ConsumeTopics(idle),
		kgo.Balancers(kgo.RangeBalancer(), kafkaJSBalancer{kgo.RoundRobinBalancer()}), kgo.HeartbeatInterval(100*time.Millisecond))
	defer leader.Close()
	s.await("leader", true, "members", s.group)
	s.produce("none") // so that the group's offsets end at records, which all clients count alike
	s.consume()
	s.want([]string{"leader"}, "members", s.group)
}

func (s *story) cleanUp() {
	s.want(nil, "trim", s.topic, "12")
	starts, err := s.witness.ListStartOffsets(s.t.Context(), s.topic)
	if harness.Check(s.t, err); starts[s.topic][0].Offset != 12 {
		s.t.Errorf("after deleting records the partitions start at %+v", starts)
	}
	s.await(s.group, true, "groups")
	s.want(nil, "delete-group", s.group)
	s.await(s.group, false, "groups")
	s.want(nil, "delete", s.topic)
	s.await(fmt.Sprint(s.topic, " ", partitions), false, "topics")
}
