package console

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
)

// maxAssignmentBytes bounds what decoding a member's assignment, which any client may write, can allocate.
const maxAssignmentBytes = 256 << 10

// memberRow leaves out the member's metadata and user data, which may hold anything.
type memberRow struct {
	ID         string  `json:"id"`
	Instance   *string `json:"instance"`
	Client     string  `json:"client"`
	Host       string  `json:"host"`
	Partitions *int    `json:"partitions"` // nil if the assignment does not tell
}

// memberRows describes the members, and notes in offsets which of them reads each partition.
func memberRows(d classic.Description, offsets []offsetRow) []memberRow {
	byPartition := map[kafka.Partition]*offsetRow{}
	for i, o := range offsets {
		byPartition[kafka.Partition{Topic: o.Topic, Index: o.Index}] = &offsets[i]
	}
	readable := d.ProtocolType == classic.ConsumerProtocol || d.ProtocolType == string(modern.Share)
	rows := make([]memberRow, len(d.Members))
	for i, m := range d.Members {
		rows[i] = memberRow{ID: m.MemberID, Instance: m.InstanceID, Client: m.ClientID, Host: m.ClientHost}
		var assignment kmsg.ConsumerMemberAssignment
		if !readable || len(m.Assignment) > maxAssignmentBytes || assignment.ReadFrom(m.Assignment) != nil {
			continue
		}
		assigned := 0
		for _, topic := range assignment.Topics {
			assigned += len(topic.Partitions)
			for _, index := range topic.Partitions {
				if offset := byPartition[kafka.Partition{Topic: topic.Topic, Index: index}]; offset != nil {
					offset.Client = &rows[i].Client
				}
			}
		}
		rows[i].Partitions = &assigned
	}
	return rows
}
