package metadatacmd

import (
	"bytes"
	"log/slog"
	"math"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

var silent = slog.New(slog.DiscardHandler)

// loneBroker returns the settings of a broker without metadata, to whose one log the producers have written.
func loneBroker(t *testing.T, producers ...int64) *config.Broker {
	t.Helper()
	dir := t.TempDir()
	check(t, metaprops.Write(vfs.OS{}, dir, metaprops.File{BrokerID: 1, ClusterID: "cluster"}))
	logs, err := engine.Open(t.Context(), engine.Options{Dirs: []string{dir}})
	check(t, err)
	log, err := logs.Create(kafka.Partition{Topic: "orders"}, kafka.TopicID{1})
	check(t, err)
	for _, id := range producers {
		b := batch.Builder{Producer: &batch.Producer{ID: id}}
		b.Add(0, nil, nil)
		_, err := log.Append(b.Build(), engine.AppendOptions{})
		check(t, err)
	}
	check(t, logs.Close())
	settings, _, err := config.Load(config.Sources{Overrides: []string{"log.dirs=" + dir}})
	check(t, err)
	return settings
}

func TestARebuildPassesOverAForgedProducerID(t *testing.T) {
	report, err := rebuild(t.Context(), loneBroker(t, math.MaxInt64, 5000, 1<<61), rebuildOptions{}, silent)
	check(t, err)
	if report.NextProducerID != 1_006_000 {
		t.Errorf("producer ids go on from %d", report.NextProducerID)
	}
}

func TestAnImportLeavesAMarkerForTheFirstBroker(t *testing.T) {
	exported, _, err := rebuilt(t, snapshot{}, []int32{1}, logOf(1, 1, 0, 1))
	check(t, err)
	settings := loneBroker(t)
	_, err = importMetadata(t.Context(), bytes.NewReader(encoded(t, exported)), settings, false, silent)
	check(t, err)
	target, err := openStore(t.Context(), settings, writing, silent)
	check(t, err)
	defer func() { check(t, target.close()) }()
	_, _, err = target.Get(t.Context(), znode.ImportedPath)
	check(t, err)
}
