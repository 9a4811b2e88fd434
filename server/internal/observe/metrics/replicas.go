package metrics

import (
	"slices"
	"strconv"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// hosted is a replica as one scrape sees it.
type hosted struct {
	replica.Status
	labels labels
	hidden bool // from the caller, so it counts only in totals
	// These are zero without a log.
	bounds engine.Bounds
	bytes  int64
}

// describeReplicas sorts them, so that a limit leaves the same ones out of every scrape.
func describeReplicas(manager *replica.Manager, caller web.Caller) []*hosted {
	statuses := manager.Statuses()
	replicas := make([]*hosted, len(statuses))
	for i, s := range statuses {
		replicas[i] = &hosted{Status: s, labels: labels("").withPartition(s.ID), hidden: !caller.SeesTopic(s.ID.Topic)}
		if s.Log != nil {
			replicas[i].bounds, replicas[i].bytes = s.Log.Bounds(), s.Log.Size()
		}
	}
	slices.SortFunc(replicas, func(a, b *hosted) int { return a.ID.Compare(b.ID) })
	return replicas
}

func (l labels) withPartition(id kafka.Partition) labels {
	return l.with("topic", id.Topic).with("partition", strconv.Itoa(int(id.Index)))
}

// addEach writes a series for each replica that has a log, and that the caller sees.
func (f *family) addEach(replicas []*hosted, value func(*hosted) int64) {
	f.limited()
	for _, r := range replicas {
		if r.Log != nil && !r.hidden {
			f.add(r.labels, value(r))
		}
	}
}

func writeReplication(p *page, replicas []*hosted, counters *replica.Counters) {
	var leaders, offline, underReplicated, underMin, atMin, followerLag int64
	for _, r := range replicas {
		leaders += oneIf(r.Leads)
		offline += oneIf(r.Offline)
		underReplicated += oneIf(r.UnderReplicated)
		underMin += oneIf(r.UnderMinISR)
		atMin += oneIf(r.AtMinISR)
		followerLag = max(followerLag, r.FollowerLag)
	}
	const manager = "kafka_server_replicamanager_"
	p.gauge(manager+"partitioncount", "Replicas on this broker.").is(int64(len(replicas)))
	p.gauge(manager+"leadercount", "Partitions that this broker leads.").is(leaders)
	p.gauge(manager+"offlinereplicacount", "Replicas here whose log is damaged or in a failed directory.").is(offline)
	p.gauge(manager+"underreplicatedpartitions", "Partitions led here that have a replica out of sync.").is(underReplicated)
	p.gauge(manager+"underminisrpartitioncount", "Partitions led here with fewer in-sync replicas than min.insync.replicas.").is(underMin)
	p.gauge(manager+"atminisrpartitioncount", "Partitions led here with just as many in-sync replicas as min.insync.replicas.").is(atMin)
	p.counter(manager+"isrshrinks_total", "Times that this broker, as leader, has made an in-sync set smaller.").is(int64(counters.ISRShrinks.Load()))
	p.counter(manager+"isrexpands_total", "Times that this broker, as leader, has made an in-sync set larger.").is(int64(counters.ISRExpands.Load()))
	p.gauge("millrace_follower_max_lag_records", "The most that a follower of a partition led here is behind.").is(followerLag)
	p.gauge("kafka_cluster_partition_underreplicated", "1 if the partition is led here and has a replica out of sync.").
		addEach(replicas, func(r *hosted) int64 { return oneIf(r.UnderReplicated) })
}
