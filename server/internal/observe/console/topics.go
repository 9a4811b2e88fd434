package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

type topicRow struct {
	health
	Name        string `json:"name"`
	Internal    bool   `json:"internal"`
	Replication int    `json:"replication"`
	// Hosted and Bytes count the logs on this broker.
	Hosted int   `json:"hosted"`
	Bytes  int64 `json:"bytes"`
}

type topicPage struct {
	Summary    topicRow           `json:"summary"`
	Partitions list[partitionRow] `json:"partitions"`
}

type partitionRow struct {
	placement
	Log *logState `json:"log"` // nil if this broker has none
}

type logState struct {
	Start         int64 `json:"start"`
	LastStable    int64 `json:"lastStable"`
	HighWatermark int64 `json:"highWatermark"`
	End           int64 `json:"end"`
	Bytes         int64 `json:"bytes"`
}

func stateOf(log *engine.Log) *logState {
	bounds := log.Bounds()
	return &logState{
		Start: bounds.Start, LastStable: bounds.LastStable, HighWatermark: bounds.HighWatermark, End: bounds.End, Bytes: log.Size(),
	}
}

func onlyTrouble(r *http.Request) bool { return r.FormValue("only") == "trouble" }

func (v view) topics(r *http.Request) (list[topicRow], error) {
	var rows []topicRow
	found := searchOf(r)
	for _, topic := range v.Metadata.Topics() {
		if !found(topic.Name) || !v.caller.SeesTopic(topic.Name) {
			continue
		}
		if row, _ := v.survey(topic); !onlyTrouble(r) || row.Offline+row.UnderReplicated+row.Damaged > 0 {
			rows = append(rows, row)
		}
	}
	slices.SortStableFunc(rows, topicOrder(r.FormValue("sort")))
	return pageOf(rows, r.FormValue("page"), rowsPerPage), nil
}

// topicOrder refines the order of names.
func topicOrder(name string) func(a, b topicRow) int {
	weight := func(t topicRow) int64 {
		switch {
		case name == "size":
			return t.Bytes
		case name == "partitions":
			return int64(t.Partitions)
		case t.Internal:
			return -1
		}
		return 0
	}
	return func(a, b topicRow) int { return cmp.Compare(weight(b), weight(a)) }
}

func (v view) topic(r *http.Request) (topicPage, error) {
	topic := v.topicNamed(r.FormValue("topic"))
	if topic == nil {
		return topicPage{}, notFoundError("There is no such topic.")
	}
	summary, rows := v.survey(topic)
	if onlyTrouble(r) {
		rows = slices.DeleteFunc(rows, func(p partitionRow) bool { return !p.troubled() })
	}
	return topicPage{Summary: summary, Partitions: pageOf(rows, r.FormValue("page"), rowsPerPage)}, nil
}

func (b *Broker) survey(topic *metadata.Topic) (topicRow, []partitionRow) {
	summary := topicRow{Name: topic.Name, Internal: metadata.IsInternal(topic.Name)}
	rows := make([]partitionRow, len(topic.Partitions))
	for i, p := range topic.Partitions {
		rows[i].placement = b.placementOf(topic.Name, p)
		summary.count(rows[i].placement)
		summary.Replication = max(summary.Replication, len(p.Replicas))
		if log := b.logOf(topic.Name, p); log != nil {
			rows[i].Log = stateOf(log)
			summary.Hosted++
			summary.Bytes += rows[i].Log.Bytes
		}
	}
	return summary, rows
}

// logOf returns this broker's replica, or nil if it has none in service. A log left over from an earlier assignment is not one.
func (b *Broker) logOf(topic string, p *metadata.Partition) *engine.Log {
	if !slices.Contains(p.Replicas, b.ID) {
		return nil
	}
	log, err := b.Engine.Log(kafka.Partition{Topic: topic, Index: p.Index})
	if err != nil {
		return nil
	}
	return log
}
