package lag

import (
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
)

// Unknown stands for a figure that could not be measured.
const Unknown = -1

// Partition is a group's lag in one partition.
type Partition struct {
	ID kafka.Partition
	// Committed is negative if the group has never committed here. All that the log holds is then unread.
	Committed int64
	// End is the high watermark, and Records the unread offsets below it. They are Unknown if the leader has not answered.
	End, Records int64
	// Age is how long the oldest unread batch had waited, by its timestamp. It is also Unknown if
	// the batch has none, or the leader is Apache Kafka.
	Age time.Duration
}

func unmeasured(id kafka.Partition, committed int64) Partition {
	return Partition{ID: id, Committed: committed, End: Unknown, Records: Unknown, Age: Unknown}
}

// Group is a group's lag.
type Group struct {
	ID         string
	Type       group.Type
	State      classic.State
	Members    int
	Partitions []Partition // in order
	// Records is the sum of the partitions', and Age the greatest. Each is Unknown if that of any partition is, or there is none.
	Records int64
	Age     time.Duration
}

// Known returns the lag in the partitions that have been measured, and the number of the others.
func (g Group) Known() (records int64, unknown int) {
	for _, p := range g.Partitions {
		if p.Records == Unknown {
			unknown++
		} else {
			records += p.Records
		}
	}
	return records, unknown
}

// Split divides a group's partitions into those of the topics that pass, and the others. Each part has its own totals.
func (g Group) Split(passes func(topic string) bool) (passed, others Group) {
	passed = Group{ID: g.ID, Type: g.Type, State: g.State, Members: g.Members}
	others = passed
	for _, p := range g.Partitions {
		if passes(p.ID.Topic) {
			passed.Partitions = append(passed.Partitions, p)
		} else {
			others.Partitions = append(others.Partitions, p)
		}
	}
	passed.sum()
	others.sum()
	return passed, others
}

// sum fills in Records and Age.
func (g *Group) sum() {
	if len(g.Partitions) == 0 {
		g.Records, g.Age = Unknown, Unknown
	}
	for _, p := range g.Partitions {
		g.Records = combine(g.Records, p.Records, g.Records+p.Records)
		g.Age = combine(g.Age, p.Age, max(g.Age, p.Age))
	}
}

func combine[T int64 | time.Duration](a, b, both T) T {
	if a == Unknown || b == Unknown {
		return Unknown
	}
	return both
}
