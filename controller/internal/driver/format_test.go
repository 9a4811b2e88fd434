package driver_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/controller/internal/machine"
	"github.com/millrace-broker/millrace/internal/wire"
)

// printRequests prints requests in order. A run of equal ones is printed once.
func (c *cluster) printRequests(envelopes []machine.Envelope) {
	texts := make([]string, len(envelopes))
	for i, e := range envelopes {
		texts[i] = formatRequest(e.Request)
	}
	var to []int32
	for i, e := range envelopes {
		if to = append(to, e.To); i+1 == len(texts) || texts[i+1] != texts[i] || slices.Contains(to, envelopes[i+1].To) {
			c.printf("to %v: %s", to, texts[i])
			to = nil
		}
	}
}

func formatRequest(req kmsg.Request) string {
	var lines []string
	switch req := req.(type) {
	case *kmsg.UpdateMetadataRequest:
		var brokers []string
		for _, b := range req.LiveBrokers {
			text := fmt.Sprint(b.ID)
			if b.Rack != nil {
				text += "@" + *b.Rack
			}
			brokers = append(brokers, text)
		}
		lines = append(lines, fmt.Sprint("UpdateMetadata brokers=", brokers))
		for _, topic := range req.TopicStates {
			for _, p := range topic.PartitionStates {
				lines = append(lines, fmt.Sprintf("%s-%d leader=%d epoch=%d isr=%v replicas=%v", topic.Topic, p.Partition, p.Leader, p.LeaderEpoch, p.ISR, p.Replicas)+
					list("offline", p.OfflineReplicas))
			}
		}
	case *kmsg.LeaderAndISRRequest:
		var leaders []string
		for _, leader := range req.LiveLeaders {
			leaders = append(leaders, fmt.Sprintf("%s:%d", leader.Host, leader.Port))
		}
		lines = append(lines, fmt.Sprint("LeaderAndIsr leaders=", leaders))
		for _, topic := range req.TopicStates {
			for _, p := range topic.PartitionStates {
				lines = append(lines, fmt.Sprintf("%s-%d id=%d leader=%d epoch=%d version=%d isr=%v replicas=%v",
					topic.Topic, p.Partition, topic.TopicID[15], p.Leader, p.LeaderEpoch, p.ZKVersion, p.ISR, p.Replicas)+
					list("adding", p.AddingReplicas)+list("removing", p.RemovingReplicas)+when("new", p.IsNew)+when("recovering", p.LeaderRecoveryState == 1)+
					when("held", wire.HasEligible(&p.UnknownTags)))
			}
		}
	case *kmsg.ListOffsetsRequest:
		lines = append(lines, "ListOffsets")
		for _, topic := range req.Topics {
			for _, p := range topic.Partitions {
				lines = append(lines, fmt.Sprintf("%s-%d", topic.Topic, p.Partition))
			}
		}
	case *kmsg.StopReplicaRequest:
		lines = append(lines, "StopReplica")
		for _, topic := range req.Topics {
			for _, p := range topic.PartitionStates {
				lines = append(lines, fmt.Sprintf("%s-%d epoch=%d", topic.Topic, p.Partition, p.LeaderEpoch)+when("delete", p.Delete))
			}
		}
	}
	return strings.Join(lines, "\n    ")
}

func list(name string, ids []int32) string { return when(fmt.Sprint(name, "=", ids), len(ids) > 0) }

func when(name string, set bool) string {
	if set {
		return " " + name
	}
	return ""
}

func formatCode(code int16, message *string) string {
	switch {
	case code == 0:
		return "ok"
	case message != nil:
		return kerr.TypedErrorForCode(code).Message + ": " + *message
	}
	return kerr.TypedErrorForCode(code).Message
}
