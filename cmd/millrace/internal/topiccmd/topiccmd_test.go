package topiccmd

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/recordcmd"
)

func TestGolden(t *testing.T) {
	clitest.Suite{
		Commands: []func() *cobra.Command{New, recordcmd.Produce},
		Scrub:    map[string]string{`(ID +|"topicId":")[\w-]{22}`: "${1}TOPIC-ID"},
	}.Run(t)
}

func TestSummaryOfTopicInTrouble(t *testing.T) {
	topic := kadm.TopicDetail{Partitions: kadm.PartitionDetails{
		0: {Leader: 1, Replicas: []int32{1, 2}, ISR: []int32{1, 2}},
		1: {Leader: 1, Replicas: []int32{1, 2, 3}, ISR: []int32{1, 2}},
	}}
	if s := summarize(topic); s.Replicas != 2 || s.state() != "1 under-replicated" {
		t.Errorf("got %+v, %s", s, s.state())
	}
	topic.Partitions[2] = kadm.PartitionDetail{Leader: -1, Replicas: []int32{3, 4}, ISR: []int32{3}}
	if s := summarize(topic); s.UnderReplicated != 1 || s.state() != "1 offline" {
		t.Errorf("got %+v, %s", s, s.state())
	}
}
