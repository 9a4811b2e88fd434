package node

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func TestSettingsAreDescribedWithTheirSources(t *testing.T) {
	b := startBroker(t, "log.retention.hours=1", "password.encoder.secret=hush")
	b.createTopic("t", 1, "retention.ms=4000")
	link := b.connect()
	mustEdit(t, link, everyBroker, "log.retention.ms=2000")
	mustEdit(t, link, b.itself(), "log.retention.ms=3000")

	entry := describeSettings(t, link, ofTopic("t"), "retention.ms").Configs[0]
	var synonyms []string
	for _, s := range entry.ConfigSynonyms {
		synonyms = append(synonyms, fmt.Sprint(s.Name, "=", deref(s.Value), " ", s.Source))
	}
	wantEqual(t, "synonyms", synonyms, []string{
		"retention.ms=4000 DYNAMIC_TOPIC_CONFIG", "log.retention.ms=3000 DYNAMIC_BROKER_CONFIG",
		"log.retention.ms=2000 DYNAMIC_DEFAULT_BROKER_CONFIG", "log.retention.hours=1 STATIC_BROKER_CONFIG", "log.retention.hours=168 DEFAULT_CONFIG",
	})
	wantEqual(t, "type", entry.ConfigType, kmsg.ConfigTypeLong)
	wantEqual(t, "has documentation", entry.Documentation != nil, true)

	for _, step := range []struct {
		deleted configured
		key     string
		want    string
	}{
		{ofTopic("t"), "retention.ms", "3000 DYNAMIC_BROKER_CONFIG"},
		{b.itself(), "log.retention.ms", "2000 DYNAMIC_DEFAULT_BROKER_CONFIG"},
		{everyBroker, "log.retention.ms", "3600000 DEFAULT_CONFIG"},
	} {
		mustEdit(t, link, step.deleted, step.key)
		wantEqual(t, "retention.ms", describedValue(t, link, ofTopic("t"), "retention.ms"), step.want)
	}
	wantEqual(t, "settings of the cluster", len(describeSettings(t, link, everyBroker).Configs), 0)
	wantEqual(t, "protocol", describedValue(t, link, b.itself(), "inter.broker.protocol.version"), "3.9-IV0 DEFAULT_CONFIG")
	wantEqual(t, "secret", describedValue(t, link, b.itself(), "password.encoder.secret"), "<null> STATIC_BROKER_CONFIG")

	for version := range int16(5) {
		resp := ask[*kmsg.DescribeConfigsResponse](t, link, version, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: b.itself().name},
			{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: b.itself().name},
		}, IncludeSynonyms: true})
		wantEqual(t, "answers to a repeated question", len(resp.Resources), 1)
		if encoded := string(resp.AppendTo(nil)); strings.Contains(encoded, "hush") || !strings.Contains(encoded, "log.dirs") {
			t.Errorf("v%d shows the secret, or lacks log.dirs", version)
		}
	}
}

func TestRefusedSettingsChangeNothing(t *testing.T) {
	b := startBroker(t)
	b.createTopic("t", 1)
	link := b.connect()
	logger := configured{kmsg.ConfigResourceTypeBrokerLogger, b.itself().name}
	for _, c := range []struct {
		of    configured
		edits string
		want  *kerr.Error
		says  string
	}{
		{ofTopic("t"), "segment.ms=5 retention.ms=soon", kerr.InvalidConfig, "retention.ms"},
		{ofTopic("t"), "retension.ms=1", kerr.InvalidConfig, "retention.ms"},
		{ofTopic("t"), "retention.ms+=1", kerr.InvalidConfig, "not a list"},
		{ofTopic("t"), "cleanup.policy+=shred", kerr.InvalidConfig, "compact, delete"},
		{ofTopic("t"), "segment.ms=5 segment.ms=6", kerr.InvalidRequest, "more than once"},
		{ofTopic("t"), "min.compaction.lag.ms=9 max.compaction.lag.ms=8", kerr.InvalidConfig, "is above"},
		{ofTopic("missing"), "segment.ms=5", kerr.UnknownTopicOrPartition, "does not exist"},
		{ofTopic("../brokers/1"), "segment.ms=5", kerr.UnknownTopicOrPartition, "does not exist"},
		{ofTopic(""), "segment.ms=5", kerr.InvalidRequest, "name a topic"},
		{b.itself(), "log.roll.ms=5 log.dirs=/elsewhere", kerr.InvalidRequest, "cannot change while the broker runs"},
		{b.itself(), "log.retention.hours=1", kerr.InvalidRequest, "cannot change while the broker runs"},
		{b.itself(), "num.io.threads=17", kerr.InvalidRequest, "use 4 to 16"},
		{b.itself(), "message.max.bytes=-1", kerr.InvalidRequest, "from 0"},
		{b.itself(), "ssl.keystore.location=/a", kerr.InvalidRequest, "listener.name.NAME."},
		{b.itself(), "listener.name.plaintext.ssl.key.password=hush", kerr.InvalidConfig, "password.encoder.secret"},
		{b.itself(), "max.connections=0", kerr.InvalidRequest, "nobody could connect"},
		{b.itself(), "advertised.listeners=OTHER://a:1", kerr.InvalidRequest, "OTHER"},
		{b.itself(), "plugin.note=rehearsed", nil, ""},
		{everyBroker, "advertised.listeners=PLAINTEXT://a:1", kerr.InvalidRequest, "name a broker"},
		{everyBroker, "listener.name.plaintext.ssl.key.password=hush", kerr.InvalidRequest, "name a broker"},
		{configured{kmsg.ConfigResourceTypeBroker, "77"}, "log.roll.ms=5", kerr.InvalidRequest, `is for "77"`},
		{configured{16, "metrics"}, "interval.ms=5", kerr.InvalidRequest, "type 16"},
		{logger, "kafka.log=INFO", kerr.InvalidConfig, "only root"},
		{logger, "root=LOUD", kerr.InvalidConfig, "DEBUG"},
		{logger, "root", kerr.InvalidRequest, "can only be set"},
	} {
		req := editRequest(c.of, strings.Fields(c.edits)...)
		req.ValidateOnly = c.want == nil
		result := sendEdits(t, link, req)
		if kerr.TypedErrorForCode(result.ErrorCode) != c.want || !strings.Contains(deref(result.ErrorMessage), c.says) {
			t.Errorf("%v %s: got %v, %s; want %v, %s", c.of, c.edits, kerr.ErrorForCode(result.ErrorCode), deref(result.ErrorMessage), c.want, c.says)
		}
	}

	for name, spoil := range map[string]func(*kmsg.IncrementalAlterConfigsRequest){
		"no value":          func(req *kmsg.IncrementalAlterConfigsRequest) { req.Resources[0].Configs[0].Value = nil },
		"unknown operation": func(req *kmsg.IncrementalAlterConfigsRequest) { req.Resources[0].Configs[0].Op = 9 },
		"named twice": func(req *kmsg.IncrementalAlterConfigsRequest) {
			req.Resources = append(req.Resources, req.Resources...)
		},
	} {
		req := editRequest(ofTopic("t"), "segment.ms=5")
		spoil(req)
		wantEqual(t, name, sendEdits(t, link, req).ErrorCode, kerr.InvalidRequest.Code)
	}
	rehearsal := editRequest(ofTopic("t"), "segment.ms=5")
	rehearsal.ValidateOnly = true
	wantCode(t, sendEdits(t, link, rehearsal).ErrorCode, nil)
	wantCode(t, replaceSettings(t, link, logger, "root=INFO"), kerr.InvalidRequest)
	wantCode(t, describeSettings(t, link, ofTopic("missing")).ErrorCode, kerr.UnknownTopicOrPartition)

	notifications, err := znode.ConfigChanges.After(t.Context(), b.store, -1)
	must(t, err)
	wantEqual(t, "writes", len(notifications), 0)
	wantEqual(t, "the log shows the password", strings.Contains(b.logged.String(), "hush"), false)
}

func TestListsAreEditedAndSettingsReplaced(t *testing.T) {
	b := startBroker(t, "log.cleanup.policy=compact")
	b.createTopic("t", 1, "segment.ms=60000")
	link, topic := b.connect(), ofTopic("t")
	for _, step := range [][2]string{
		{"cleanup.policy+=compact", "compact"}, // Kafka would start from "delete", and so begin to drop records
		{"cleanup.policy+=delete, compact", "compact,delete"},
		{"cleanup.policy-=compact", "delete"},
	} {
		mustEdit(t, link, topic, step[0])
		wantEqual(t, step[0], describedValue(t, link, topic, "cleanup.policy"), step[1]+" DYNAMIC_TOPIC_CONFIG")
	}
	wantEqual(t, "untouched", describedValue(t, link, topic, "segment.ms"), "60000 DYNAMIC_TOPIC_CONFIG")
	wantCode(t, replaceSettings(t, link, topic, "retention.bytes=7"), nil)
	stored, err := znode.Config(t.Context(), b.store, znode.TopicEntity("t"))
	must(t, err)
	wantEqual(t, "stored", stored, map[string]string{"retention.bytes": "7"})

	_, err = b.store.Multi(t.Context(), store.Set(znode.TopicEntity("t").Path(), []byte("{"), store.AnyVersion))
	must(t, err)
	wantCode(t, describeSettings(t, link, topic).ErrorCode, kerr.UnknownServerError)
	wantCode(t, sendEdits(t, link, editRequest(topic, "segment.ms=5")).ErrorCode, kerr.UnknownServerError)
	wantCode(t, replaceSettings(t, link, topic, "retention.bytes=8"), nil)
	wantEqual(t, "mended", describedValue(t, link, topic, "retention.bytes"), "8 DYNAMIC_TOPIC_CONFIG")
}

func TestConcurrentEditsAreAllKept(t *testing.T) {
	c := startCluster(t, 2)
	c.createTopic("t", 1, 1)
	const key, editors = "leader.replication.throttled.replicas", 12
	var running sync.WaitGroup
	for i := range editors {
		link := c[i%len(c)].connect()
		running.Go(func() {
			wantCode(t, sendEdits(t, link, editRequest(ofTopic("t"), fmt.Sprint(key, "+=0:", i))).ErrorCode, nil)
		})
	}
	running.Wait()
	wantEqual(t, "items", strings.Count(describedValue(t, c[0].connect(), ofTopic("t"), key), ":"), editors)
}

func TestLogLevelChanges(t *testing.T) {
	b := startBroker(t)
	link, logger := b.connect(), configured{kmsg.ConfigResourceTypeBrokerLogger, b.itself().name}
	wantEqual(t, "level", describedValue(t, link, logger, "root"), "DEBUG DYNAMIC_BROKER_LOGGER_CONFIG")
	mustEdit(t, link, logger, "root=warn")
	wantEqual(t, "level", describedValue(t, link, logger, "root"), "WARN DYNAMIC_BROKER_LOGGER_CONFIG")
	mustEdit(t, link, everyBroker, "log.roll.ms=60000")
	wantEqual(t, "logged at WARN", strings.Contains(b.logged.String(), "changed settings"), false)
	mustEdit(t, link, logger, "root=INFO")
	mustEdit(t, link, everyBroker, "log.roll.ms")
	b.awaitLog("changed settings")
}

func TestUpdateFeaturesFindsNone(t *testing.T) {
	c := startCluster(t, 2)
	for _, b := range c {
		req := &kmsg.UpdateFeaturesRequest{FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
			{Feature: "metadata.version", MaxVersionLevel: 21, UpgradeType: 1},
		}}
		isController := b == c.controller()
		if resp := ask[*kmsg.UpdateFeaturesResponse](t, b.connect(), 1, req); isController {
			wantCode(t, resp.ErrorCode, nil)
			wantCode(t, resp.Results[0].ErrorCode, kerr.InvalidRequest)
			wantCode(t, ask[*kmsg.UpdateFeaturesResponse](t, b.connect(), 2, req).ErrorCode, kerr.InvalidUpdateVersion)
		} else {
			wantCode(t, resp.ErrorCode, kerr.NotController)
		}
	}
}
