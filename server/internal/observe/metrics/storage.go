package metrics

import (
	"strconv"

	"github.com/millrace-broker/millrace/engine"
)

// directory is the sum of the logs in one log directory.
type directory struct {
	labels                      labels
	bytes, backlog, uncleanable int64
}

func (h *handler) writeStorage(p *page, replicas []*hosted) {
	dirs, sums := h.Engine.Dirs(), map[string]*directory{}
	var offline int64
	for i, dir := range dirs {
		name := dir.Path
		if !p.caller.SeesCluster() {
			name = "#" + strconv.Itoa(i+1) // its place in log.dirs
		}
		sums[dir.Path] = &directory{labels: label("logDirectory", name)}
		offline += oneIf(dir.Offline)
	}
	for _, r := range replicas {
		if r.Log != nil {
			sum := sums[r.Log.Dir()]
			sum.bytes += r.bytes
			sum.backlog += r.Log.CompactionBacklog()
			sum.uncleanable += oneIf(r.Log.Config().Compact && r.Log.CompactionError() != nil)
		}
	}
	// A negative value is one that an offline directory does not have.
	byDir := func(name, help string, value func(engine.DirInfo) int64) {
		f := p.gauge(name, help)
		for _, dir := range dirs {
			if v := value(dir); v >= 0 {
				f.add(sums[dir.Path].labels, v)
			}
		}
	}
	p.gauge("kafka_log_logmanager_offlinelogdirectorycount", "Log directories that have failed.").is(offline)
	byDir("kafka_log_logmanager_logdirectoryoffline", "1 if the directory has failed.", func(d engine.DirInfo) int64 { return oneIf(d.Offline) })
	byDir("millrace_log_dir_capacity_bytes", "The size of the directory's file system.", func(d engine.DirInfo) int64 { return d.TotalBytes })
	byDir("millrace_log_dir_free_bytes", "Room left on the directory's file system.", func(d engine.DirInfo) int64 { return d.UsableBytes })
	byDir("millrace_log_dir_log_bytes", "Bytes of batches in the replicas that the directory serves.", func(d engine.DirInfo) int64 { return sums[d.Path].bytes })
	byDir("millrace_log_cleaner_backlog_bytes", "Bytes in closed segments of compacted topics that have yet to be compacted.",
		func(d engine.DirInfo) int64 { return sums[d.Path].backlog })
	byDir("kafka_log_logcleanermanager_uncleanable_partitions_count", "Logs whose last compaction failed.",
		func(d engine.DirInfo) int64 { return sums[d.Path].uncleanable })
	p.histogram("millrace_log_flush_duration_seconds", "Time to sync a log to disk.").addDistribution("", h.Events.Syncs.Read())

	p.gauge("kafka_log_log_size", "Bytes of batches in the replica.").addEach(replicas, func(r *hosted) int64 { return r.bytes })
	p.gauge("kafka_log_log_logstartoffset", "The replica's first offset.").addEach(replicas, func(r *hosted) int64 { return r.bounds.Start })
	p.gauge("kafka_log_log_logendoffset", "The replica's next offset.").addEach(replicas, func(r *hosted) int64 { return r.bounds.End })
}
