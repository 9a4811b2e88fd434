package console

import "github.com/millrace-broker/millrace/server/internal/lag"

// offsetRow is a group's place in one partition. What has not been measured is nil.
type offsetRow struct {
	Topic         string   `json:"topic"`
	Index         int32    `json:"index"`
	Client        *string  `json:"client"`
	Committed     int64    `json:"committed"`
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

// lags returns the groups by id. On a broker with very many offsets, the monitor leaves some out.
func (b *Broker) lags() map[string]lag.Group {
	groups, _ := b.Lag.Read()
	byID := make(map[string]lag.Group, len(groups))
	for _, g := range groups {
		byID[g.ID] = g
	}
	return byID
}

// lagOf returns a group's lag, or just its offsets if the monitor has left it out.
func (b *Broker) lagOf(id string, lags map[string]lag.Group) lag.Group {
	g, measured := lags[id]
	if measured {
		return g
	}
	g.Age = lag.Unknown
	offsets, _ := b.Groups.Fetch(id, nil, false) // a group that has just moved has none here
	for _, o := range offsets {
		g.Partitions = append(g.Partitions, lag.Partition{ID: o.Partition, Committed: o.Offset.Offset, End: lag.Unknown, Records: lag.Unknown, Age: lag.Unknown})
	}
	return g
}

func totalOf(g lag.Group) totalLag {
	total := totalLag{Partitions: len(g.Partitions)}
	for _, p := range g.Partitions {
		if p.Records == lag.Unknown {
			total.Unmeasured++
		} else {
			total.Lag += p.Records
		}
	}
	if total.Partitions > 0 {
		total.LagSeconds = known(g.Age.Seconds())
	}
	return total
}

func offsetRows(g lag.Group) []offsetRow {
	rows := make([]offsetRow, len(g.Partitions))
	for i, p := range g.Partitions {
		rows[i] = offsetRow{
			Topic: p.ID.Topic, Index: p.ID.Index, Committed: p.Committed,
			HighWatermark: known(p.End), Lag: known(p.Records), LagSeconds: known(p.Age.Seconds()),
		}
	}
	return rows
}

// known returns nil for [lag.Unknown], in whichever unit.
func known[T int64 | float64](figure T) *T {
	if figure < 0 {
		return nil
	}
	return &figure
}
