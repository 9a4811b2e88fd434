package client

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/health"
)

func TestKafkaTellsOfItsFailedDirectories(t *testing.T) {
	var answer HealthAnswer
	err := answer.read(&kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{
		{Dir: "/sound"}, {Dir: "/failed", ErrorCode: kerr.KafkaStorageError.Code},
	}})
	if err != nil || len(answer.Faults) != 1 || answer.Faults[0].Kind != health.DirOffline || answer.Faults[0].Dir != "/failed" {
		t.Errorf("got %+v, %v", answer, err)
	}
}
