package console

import (
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
)

// offsetRow is a group's place in one partition. What has not been committed or measured is nil.
type offsetRow struct {
	Topic         string   `json:"topic"`
	Index         int32    `json:"index"`
	Client        *string  `json:"client"`
	Committed     *int64   `json:"committed"`
	HighWatermark *int64   `json:"highWatermark"`
	Lag           *int64   `json:"lag"`
	LagSeconds    *float64 `json:"lagSeconds"`
}

// totalLag is a group's lag. Lag leaves out the Unmeasured partitions, and LagSeconds is nil unless every one tells.
type totalLag struct {
	Partitions int      `json:"partitions"`
	Unmeasured int      `json:"unmeasured"`
	Lag        int64    `json:"lag"`
	LagSeconds *float64 `json:"lagSeconds"`
}

func (t totalLag) seconds() float64 {
	if t.LagSeconds == nil {
		return lag.Unknown
	}
	return *t.LagSeconds
}

// lagsOf measures just these groups, and returns them in the same order. It leaves out those that follow
// [lag.MaxPositions], because a subscription of a few bytes can stand for thousands of partitions.
func (v view) lagsOf(ids ...string) []lag.Group {
	var positions []group.Position
	room := lag.MaxPositions
	for _, id := range ids {
		if room <= 0 {
			break
		}
		position, _ := v.Groups.Position(id) // a group that has just moved has nothing here
		positions = append(positions, position)
		room -= len(position.Offsets)
	}
	return v.withoutHiddenTopics(v.Lag.Measure(positions))
}

func totalOf(g lag.Group) totalLag {
	total := totalLag{Partitions: len(g.Partitions), LagSeconds: known(g.Age.Seconds())}
	total.Lag, total.Unmeasured = g.Known()
	return total
}

func offsetRows(g lag.Group) []offsetRow {
	rows := make([]offsetRow, len(g.Partitions))
	for i, p := range g.Partitions {
		rows[i] = offsetRow{
			Topic: p.ID.Topic, Index: p.ID.Index, Committed: known(p.Committed),
			HighWatermark: known(p.End), Lag: known(p.Records), LagSeconds: known(p.Age.Seconds()),
		}
	}
	return rows
}

// known returns nil for [lag.Unknown], in whichever unit, and for an offset that was never committed.
func known[T int64 | float64](figure T) *T {
	if figure < 0 {
		return nil
	}
	return &figure
}
