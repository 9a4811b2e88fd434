//go:build integration

package differential

import (
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var clusterScenarios = []scenario{
	{"versions", []kmsg.Key{kmsg.ApiVersions}, playAPIVersions},
	{"metadata", []kmsg.Key{kmsg.Metadata}, playMetadata},
	{"cluster", []kmsg.Key{kmsg.DescribeCluster, kmsg.FindCoordinator, kmsg.UpdateFeatures}, playCluster},
}

var topicScenarios = []scenario{
	{"create", []kmsg.Key{kmsg.CreateTopics}, playCreateTopics},
	{"extend", []kmsg.Key{kmsg.CreatePartitions}, playCreatePartitions},
	{"delete", []kmsg.Key{kmsg.DeleteTopics}, playDeleteTopics},
}

const offsetsTopic, transactionsTopic = "__consumer_offsets", "__transaction_state"

type topic struct {
	name string
	id   [16]byte
}

// createTopics takes settings as key=value.
func createTopics(name string, partitions int32, settings ...string) *kmsg.CreateTopicsRequest {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	return &kmsg.CreateTopicsRequest{TimeoutMillis: patientMs, Topics: []kmsg.CreateTopicsRequestTopic{t}}
}

// placeTopic takes the replicas of each partition.
func placeTopic(name string, replicas ...[]int32) *kmsg.CreateTopicsRequest {
	req := createTopics(name, -1)
	t := &req.Topics[0]
	t.ReplicationFactor = -1
	for i, ids := range replicas {
		t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: ids})
	}
	return req
}

// createPartitions asks for a second partition.
func createPartitions(name string, replicas ...[]int32) *kmsg.CreatePartitionsRequest {
	t := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: 2}
	for _, ids := range replicas {
		t.Assignment = append(t.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: ids})
	}
	return &kmsg.CreatePartitionsRequest{TimeoutMillis: patientMs, Topics: []kmsg.CreatePartitionsRequestTopic{t}}
}

func deleteTopics(name string) *kmsg.DeleteTopicsRequest {
	return &kmsg.DeleteTopicsRequest{TimeoutMillis: patientMs, TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}}
}

func metadata(names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func findCoordinator(kind int8, key string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: key, CoordinatorKeys: []string{key}}
}

func (c *conn) createTopic(partitions int32, settings ...string) topic {
	name := c.newName()
	c.must(createTopics(name, partitions, settings...))
	t := c.awaitTopic(name)
	if c.kraft { // whose brokers list a topic before they lead its partitions
		for partition := range partitions {
			c.must(listOffsets(t, latest, partition))
		}
	}
	return t
}

// awaitTopic waits until the broker lists a topic, which it hears of after it has taken up its replicas.
func (c *conn) awaitTopic(name string) topic {
	return topic{name, c.must(metadata(name)).(*kmsg.MetadataResponse).Topics[0].TopicID}
}

func prepareFirstBroker(c *conn) {
	c.quieten("1")
	c.must(metadata()) // to learn the cluster's id
	c.must(findCoordinator(0, "any"))
	c.must(findCoordinator(1, "any"))
	c.must(&kmsg.ListGroupsRequest{})
	c.must(listTransactions())
	c.must(initProducerID(nil))
}

func playAPIVersions(c *conn) {
	names := []any{"", "-a", "a-", "a b", "a.B-9"}
	c.varyAlone(values{"ClientSoftwareName": names, "ClientSoftwareVersion": names},
		&kmsg.ApiVersionsRequest{ClientSoftwareName: "differential", ClientSoftwareVersion: "1.0", NodeID: -1})
	c.askAsIs("too new", &kmsg.ApiVersionsRequest{Version: 99})
	c.askAsIs("too new", &kmsg.MetadataRequest{Version: 99})
	c.askAsIs("below zero", &kmsg.MetadataRequest{Version: -1})
	if !c.kraft {
		c.askAsIs("for KRaft", &kmsg.DescribeQuorumRequest{})
	}
}

func playMetadata(c *conn) {
	t := c.createTopic(2)
	// Before v4 every name that is asked for is created, so it must be a new one.
	c.varyAlone(values{"Topic": {"", ".", "not legal", strings.Repeat("x", 250), offsetsTopic, nil}}, metadata(t.name))
	byID := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}}, IncludeTopicAuthorizedOperations: true}
	if c.round >= 10 {
		c.variation = "by id"
		c.varyAlone(values{"Topic": {"", unknownName}}, byID)
		c.variation = ""
		byID.Topics = append(byID.Topics, metadata(offsetsTopic).Topics...)
		c.ask("by id and by name", byID)
	}
	unknown := metadata(c.newName(), "not legal")
	unknown.IncludeTopicAuthorizedOperations = true
	c.ask("unknown", unknown)

	creating := metadata(c.newName())
	creating.AllowAutoTopicCreation = true
	c.ask("creates", creating)
	c.awaitTopic(*creating.Topics[0].Topic)
	c.ask("has created", creating)
}

func playCluster(c *conn) {
	c.varyAlone(values{"EndpointType": {0, 2, 3}}, &kmsg.DescribeClusterRequest{EndpointType: 1})
	c.varyAlone(values{"CoordinatorType": {-1, 1, 2, 3}}, findCoordinator(0, "group"))
	c.ask("empty transactional id", findCoordinator(1, ""))
	c.varyAlone(values{"Feature": {"", "metadata.version"}, "UpgradeType": {0, 2, 3}}, &kmsg.UpdateFeaturesRequest{
		TimeoutMillis: patientMs, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: unknownName, MaxVersionLevel: 1, UpgradeType: 1}},
	})
}

// askCreated compares what a request has made of a topic.
func (c *conn) askCreated(name string, created bool) {
	if created {
		c.awaitTopic(name)
	}
	c.ask("the outcome", metadata(name))
}

func playCreateTopics(c *conn) {
	existing := c.createTopic(1)
	illegal := []any{"", ".", "..", "not legal", "é", strings.Repeat("x", 250), existing.name, offsetsTopic}
	attempt := func(try try, req *kmsg.CreateTopicsRequest) {
		name := req.Topics[0].Topic
		resp, _ := try(req).(*kmsg.CreateTopicsResponse)
		c.askCreated(name, resp != nil && succeeded(resp) && len(resp.Topics) > 0 && !strings.Contains(c.variation, "ValidateOnly"))
	}
	c.vary(values{
		"Topic": illegal, "NumPartitions": {-2, -1, 0}, "ReplicationFactor": {-2, -1, 0, 2, math.MaxInt16},
		"Value": {nil, "", "-2", " 5 ", "1.5", "9223372036854775808"},
	}, func(try try) { attempt(try, createTopics(c.newName(), 2, "retention.ms=1000")) })

	if c.round > 0 { // v0 cannot only validate, and a partition on no live broker would never be served
		placed := placeTopic(c.newName(), []int32{1}, []int32{1})
		placed.ValidateOnly = true
		c.variation = "placed"
		c.varyAlone(values{
			"Topic": {}, "ValidateOnly": {}, "Replicas": {-1, 9}, "Partition": {-1, 1, 2}, "NumPartitions": {2}, "ReplicationFactor": {1},
		}, placed)
		c.variation = ""
	}
	attempt(func(req kmsg.Request) kmsg.Response { return c.ask("placed", req) }, placeTopic(c.newName(), []int32{1}, []int32{1}))

	dotted := c.newName()
	c.ask("with a dot", createTopics(dotted+".a", 1))
	c.awaitTopic(dotted + ".a")
	c.ask("collides", createTopics(dotted+"_a", 1))
	longest := c.newName()
	c.ask("the longest name", createTopics(longest+strings.Repeat("x", 249-len(longest)), 1))
	c.ask("KRaft's topic", createTopics("__cluster_metadata", 1))

	mixed := createTopics(c.newName(), 1)
	mixed.Topics = slices.Concat(mixed.Topics, createTopics(existing.name, 1).Topics, createTopics(c.newName(), 0).Topics)
	c.ask("good and bad together", mixed)
	hurried := createTopics(c.newName(), 1)
	hurried.TimeoutMillis = 0
	c.ask("does not wait", hurried)
	c.askCreated(hurried.Topics[0].Topic, true)
}

func playCreatePartitions(c *conn) {
	c.vary(values{"Count": {-1, 0, 1, 3}, "Replicas": {-1, 9}}, func(try try) {
		t := c.createTopic(1)
		resp, _ := try(createPartitions(t.name, []int32{1})).(*kmsg.CreatePartitionsResponse)
		if resp != nil && succeeded(resp) && len(resp.Topics) > 0 && !strings.Contains(c.variation, "ValidateOnly") {
			await(c, metadata(t.name), func(resp *kmsg.MetadataResponse) bool { return len(resp.Topics[0].Partitions) > 1 })
		}
		c.ask("the outcome", metadata(t.name))
	})
	hurried := createPartitions(c.createTopic(1).name)
	hurried.TimeoutMillis = 0
	c.ask("does not wait", hurried)
}

func playDeleteTopics(c *conn) {
	attempt := func(t topic, resp kmsg.Response) {
		if deleted, ok := resp.(*kmsg.DeleteTopicsResponse); ok && succeeded(resp) && len(deleted.Topics) > 0 {
			await(c, metadata(t.name), func(resp *kmsg.MetadataResponse) bool { return !succeeded(resp) })
		}
		c.ask("the outcome", metadata(t.name))
	}
	names := []any{"", unknownName, "not legal"}
	c.vary(values{"TopicNames": names, "Topic": append(names, nil)}, func(try try) {
		t := c.createTopic(1)
		attempt(t, try(deleteTopics(t.name)))
	})
	if c.round >= 6 {
		c.variation = "by id"
		c.vary(values{"Topic": {unknownName}}, func(try try) {
			t := c.createTopic(1)
			attempt(t, try(&kmsg.DeleteTopicsRequest{TimeoutMillis: patientMs, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: t.id}}}))
		})
		c.variation = ""
	}
	hurried := deleteTopics(c.createTopic(1).name)
	hurried.TimeoutMillis = 0
	c.ask("does not wait", hurried)
}
