package console

import (
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"

	storage "github.com/millrace-broker/millrace/internal/health"
)

type overview struct {
	health
	Controller int32        `json:"controller"`
	Brokers    []*brokerRow `json:"brokers"`
	Topics     int          `json:"topics"`
	// Faults are this broker's. UnlistedFaults counts those that are hidden from the caller, or too many.
	Faults         []storage.Fault `json:"faults"`
	UnlistedFaults int             `json:"unlistedFaults"`
}

type brokerRow struct {
	ID        int32    `json:"id"`
	Live      bool     `json:"live"`
	Rack      *string  `json:"rack"`
	Listeners []string `json:"listeners"`
	Leads     int      `json:"leads"`
	Replicas  int      `json:"replicas"`
}

// overview lists the live brokers, and those that are down but still assigned replicas. Its counts include
// what is hidden from the caller.
func (v view) overview(*http.Request) (overview, error) {
	topics := v.Metadata.Topics()
	data := overview{Controller: v.Metadata.Controller(), Topics: len(topics), Brokers: []*brokerRow{}}
	data.Faults, data.UnlistedFaults = v.faults()
	rows := map[int32]*brokerRow{}
	for _, live := range v.Metadata.Brokers() {
		row := &brokerRow{ID: live.ID, Live: true}
		rows[live.ID] = row
		if !v.caller.SeesCluster() {
			continue
		}
		row.Rack = live.Rack
		for _, e := range live.Endpoints {
			row.Listeners = append(row.Listeners, e.Listener+"://"+net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))))
		}
	}
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			data.count(v.placementOf(topic.Name, p))
			for _, id := range p.Replicas {
				if rows[id] == nil {
					rows[id] = &brokerRow{ID: id}
				}
				rows[id].Replicas++
				if id == p.Leader && rows[id].Live {
					rows[id].Leads++
				}
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		data.Brokers = append(data.Brokers, rows[id])
	}
	return data, nil
}

// faults lists none to a caller who may not see the cluster, as their texts hold paths.
func (v view) faults() (listed []storage.Fault, unlisted int) {
	report := v.Faults.Report()
	listed = []storage.Fault{}
	for _, f := range report.Faults {
		if v.caller.SeesCluster() && (f.Partition == nil || v.caller.SeesTopic(f.Topic)) {
			listed = append(listed, f)
		}
	}
	return listed, report.Unlisted() + len(report.Faults) - len(listed)
}
