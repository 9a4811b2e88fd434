//go:build integration

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// scene is a topic, a group and a transaction for samples to work on. Their names share a prefix.
type scene struct {
	prefix   string
	topic    topic
	member   *member
	producer *producer
}

func (c *conn) newScene() scene {
	prefix := c.newName() + "."
	c.must(placeTopic(prefix+"topic", []int32{1}))
	s := scene{prefix, c.awaitTopic(prefix + "topic"), &member{group: prefix + "group", instance: new("instance")}, c.newProducer(new(prefix + "txn"))}
	s.member.learn(c.must(s.member.join()))
	c.must(s.member.sync(s.member))
	c.must(s.member.commit(s.topic, 1))
	c.must(s.producer.addPartitions(s.topic, 0))
	c.must(s.producer.addOffsets(s.member.group))
	return s
}

// samples returns a request of each kind but those of logging in. None has an effect outside the scene.
func (c *conn) samples(s scene) []kmsg.Request {
	t, m, p := s.topic, s.member, s.producer
	missing := topic{s.prefix + "missing", unknownID}

	listing := metadata(t.name, missing.name)
	listing.IncludeClusterAuthorizedOperations, listing.IncludeTopicAuthorizedOperations = true, true
	allOffsets := fetchOffsets(m.group, t)
	allOffsets.Topics, allOffsets.Groups[0].Topics = nil, nil
	creation, extension := createTopics(missing.name, 1), createPartitions(t.name)
	replacement, quota := replaceConfigs(ofTopic, t.name, "retention.ms", "1"), setQuota(quotaEntity("user", s.prefix), 1000)
	creation.ValidateOnly, extension.ValidateOnly, replacement.ValidateOnly, quota.ValidateOnly = true, true, true, true
	stranger := &producer{id: unknownProducerID}

	return slices.Concat(c.staleControlRequests(t), []kmsg.Request{
		&kmsg.ApiVersionsRequest{ClientSoftwareName: "differential", ClientSoftwareVersion: "1"},
		listing, &kmsg.MetadataRequest{}, &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true},
		findCoordinator(0, m.group), findCoordinator(1, *p.name), &kmsg.UpdateFeaturesRequest{},

		produce(t, 0, c.records(batch.Builder{}, longAgo, 1)), p.produce(c.script, t), fetch(t, 0, 0), fetch(missing, 0, 0), fetchAs(9, t, 0),
		listOffsets(t, latest, 0), listOffsets(missing, latest, 0), endOfEpoch(t, 0), deleteRecords(t, 0), describeProducers(t),

		m.join(), m.sync(), m.heartbeat(), m.commit(t, 2), fetchOffsets(m.group, t, 0), allOffsets, deleteOffsets(m.group, t),
		&kmsg.DescribeGroupsRequest{Groups: []string{m.group}, IncludeAuthorizedOperations: true}, &kmsg.ListGroupsRequest{},
		&kmsg.DeleteGroupsRequest{Groups: []string{m.group}},

		initProducerID(nil), initProducerID(new(missing.name)), p.addPartitions(t, 0), p.addOffsets(m.group), p.commitOffset(m, t, 3),
		p.describe(), listTransactions(), stranger.marker(t),

		creation, extension, electLeaders(t, 0), reassign(t, nil), listReassignments(t, 0), describeLogDirs(missing), moveLog(t, "/missing"),
		describeConfigs(ofTopic, t.name, "retention.ms"), describeConfigs(ofBroker, "1", "num.partitions"), replacement,
		checkConfig(ofTopic, t.name, "retention.ms", "1"), checkConfig(ofBroker, "", "log.retention.ms", "1"),

		createACL(aclOn(kmsg.ACLResourceTypeTopic, missing.name, "carol", kmsg.ACLOperationRead)), describeACLs(missing.name), deleteACLs(missing.name),
		quota, describeQuotas("user", s.prefix), deleteScramUser(missing.name), describeScramUsers(missing.name),
		createToken(), renewToken([]byte(unknownName)), expireToken([]byte(unknownName)), describeTokens(missing.name),

		m.leave(), p.end(false), deleteTopics(missing.name), deleteTopics(t.name),
	})
}

// askEveryVersion is for a request that changes nothing, such as one that is refused.
func (c *conn) askEveryVersion(label string, req kmsg.Request) {
	first := int16(0)
	if req.Key() == kmsg.Produce.Int16() {
		first = 3 // which carries record batches
	}
	for version := first; version <= c.newest[kmsg.Key(req.Key())]; version++ {
		req.SetVersion(version)
		c.askAsIs(label, req)
	}
}
