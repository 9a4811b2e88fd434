//go:build integration

package differential

import (
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

var _ = againstKafka4(suite{
	settings: harness.Settings{"max.request.partition.size.limit": "4"},
	scenarios: []scenario{
		{"versions", []kmsg.Key{kmsg.ApiVersions}, playAPIVersions},
		{"misrouted", nil, playMisrouted},
		{"metadata", []kmsg.Key{kmsg.Metadata}, playMetadata},
		{"fetch", []kmsg.Key{kmsg.Fetch}, playFetch},
		{"sessions", []kmsg.Key{kmsg.Fetch}, playFetchSessions},
		{"offsets", []kmsg.Key{kmsg.ListOffsets}, playOffsets},
		{"commit", []kmsg.Key{kmsg.OffsetCommit, kmsg.OffsetFetch}, playCommits},
		{"recreated", nil, playRecreatedTopic},
		{"administer", nil, playAdministration},
		{"patterns", nil, playTransactionPatterns},
		{"pages", nil, playPages},
		{"rights", nil, playNewerRights},
	},
	differences: []*difference{
		inField("Old versions", `^ApiVersions`, `^\.ApiKeys\[\d+\]\.MinVersion: \d -> 0$|^\.ApiKeys\[([4-7]|56|67)\]: absent -> present$`),
		inField("Requests of KRaft and of streams groups", `^ApiVersions`, `^\.ApiKeys\[(55|64|80|81|88|89|93|94)\]: present -> absent$`),
		inField("Features", `^ApiVersions`,
			`^\.(Supported|Finalized)Features\[(metadata|kraft|streams|eligible\.leader\.replicas)\.version\]: present -> absent$|^\.FinalizedFeaturesEpoch: \d+ -> \d+$`),
		inOutcome("Values that make Kafka throw", `^Metadata.*Topic=<nil>$|^DescribeTopicPartitions.*no name$`, unknownError),
		inField("A topic that Metadata creates", `^Metadata.*: creates$`, `UNKNOWN_TOPIC_OR_PARTITION -> LEADER_NOT_AVAILABLE`),
		inField("A Fetch from a broker that is no follower", `^Fetch.*ReplicaState.ID=[19]$`, `^\.Brokers(: null -> list|\[1\]: absent -> present)`),
		inField("Features", `^ApiVersions`, `Features\[share\.version\]\.\w+: 2 -> 1$`),
		inField("A name given twice", `^OffsetFetch.*Partitions=1$`, ` again\]`+onOneSide),
		inField("A partition reassigned twice in one request", `^AlterPartitionAssignments.* twice$`, ` again\].*ErrorCode: 0 -> INVALID_REQUEST`),
		inField("A reassignment of no topics", `^AlterPartitionAssignments.*Topics empty$`, `^\.AllowReplicationFactorChange: true -> false`),
		inField("A request that is denied as a whole", `^AlterPartitionAssignments.*request \d+$`, `^\.Topics(: list -> null|`+item+`: present -> absent)$`),
		inOutcome("A costly regular expression", `^ListTransactions.*(a\{0,1000\}){5}$`, `^\.ErrorCode: 0 -> INVALID_REGULAR_EXPRESSION`),
		inOutcome("A cursor near the largest index", `^DescribeTopicPartitions.*, 2147483647$`, `^\.NextCursor: .*=-\d+ -> `),
	},
})

func greeting(clusterID *string, node int32) *kmsg.ApiVersionsRequest {
	return &kmsg.ApiVersionsRequest{ClientSoftwareName: "differential", ClientSoftwareVersion: "1", ClusterID: clusterID, NodeID: node}
}

func describePartitions(limit int32, names ...string) *kmsg.DescribeTopicPartitionsRequest {
	req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return req
}

func allOffsetsOf(group string) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
}

func updateFeature(name string) *kmsg.UpdateFeaturesRequest {
	return &kmsg.UpdateFeaturesRequest{
		TimeoutMillis: patientMs, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: name, MaxVersionLevel: 1, UpgradeType: 1}},
	}
}

// grant waits for the broker to have the ACLs, which KRaft passes on after it has answered.
func (c *conn) grant(acls ...kmsg.CreateACLsRequestCreation) {
	c.must(createACL(acls...))
	for _, acl := range acls {
		filter := describeACLs(acl.ResourceName)
		filter.ResourceType, filter.Operation, filter.Principal = acl.ResourceType, acl.Operation, &acl.Principal
		await(c, filter, func(resp *kmsg.DescribeACLsResponse) bool { return len(resp.Resources) > 0 })
	}
}

// revokeAll is the opposite.
func (c *conn) revokeAll() {
	all, left := deleteACLs(""), describeACLs("")
	all.Filters[0].ResourceName, left.ResourceName = nil, nil
	c.must(all)
	await(c, left, func(resp *kmsg.DescribeACLsResponse) bool { return len(resp.Resources) == 0 })
}

func playMisrouted(c *conn) {
	id := c.must(metadata()).(*kmsg.MetadataResponse).ClusterID
	c.varyAlone(values{"NodeID": {-2, -1, 0, 2}}, greeting(id, 1))
	c.as("bob").ask("after logging in, another node", greeting(id, 2))
	c.dial(c.saslAddr).ask("ahead of a login, another node", greeting(id, 2))
}

// playRecreatedTopic commits and fetches under the ids of two topics that have had the same name.
func playRecreatedTopic(c *conn) {
	old, other, m := c.createTopic(1), c.createTopic(1), outsider(c.newName())
	c.ask("", m.commit(old, 5))
	c.ask("", m.commit(other, 6))
	c.ask("both topics", allOffsetsOf(m.group))
	c.must(deleteTopics(old.name))
	await(c, metadata(old.name), func(resp *kmsg.MetadataResponse) bool { return !succeeded(resp) })
	c.ask("deleted", m.commit(old, 7))
	c.ask("deleted", fetchOffsets(m.group, old, 0))
	await(c, allOffsetsOf(m.group), func(resp *kmsg.OffsetFetchResponse) bool { return len(resp.Groups[0].Topics) == 1 })

	c.must(createTopics(old.name, 1))
	renewed := c.awaitTopic(old.name)
	c.aliases[fmt.Sprintf("%x", old.id)] = "the earlier id"
	mixed, both := m.commit(old, 8), fetchOffsets(m.group, old, 0)
	mixed.Topics = append(mixed.Topics, m.commit(other, 9).Topics...)
	both.Groups[0].Topics = append(both.Groups[0].Topics, fetchOffsets(m.group, renewed, 0).Groups[0].Topics...)
	c.ask("the earlier id and a good one", mixed)
	c.ask("both ids", both)
	c.ask("the later id", m.commit(renewed, 1))
	c.ask("both ids", both)
	c.ask("in the end", allOffsetsOf(m.group))
}

func playAdministration(c *conn) {
	t := c.createTopic(1)
	c.fill(t, 0)
	c.varyAlone(values{"EndpointType": {0, 2, 3}}, &kmsg.DescribeClusterRequest{EndpointType: 1})
	c.ask("", describeLogDirs(t)) // and not all logs: the coordinators' records differ in size
	c.ask("unknown", describeLogDirs(topic{name: unknownName}))
	c.ask("none", &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}})
	c.varyAlone(values{"Feature": {""}, "UpgradeType": {0, 2, 3}, "MaxVersionLevel": {-1, 2}}, updateFeature(unknownName))
	for _, mayResize := range []bool{true, false} {
		req := reassign(t, []int32{1})
		req.AllowReplicationFactorChange, c.variation = mayResize, fmt.Sprint("may resize: ", mayResize)
		c.varyAlone(values{"Replicas": {-1, 9}, "AllowReplicationFactorChange": {}}, req)
	}
}

func playTransactionPatterns(c *conn) {
	prefix := c.newName()
	for _, suffix := range []string{".a", ".ab", ".B"} {
		c.newProducer(new(prefix + suffix))
	}
	req := listTransactions()
	c.ask("no pattern", req)
	for _, pattern := range []string{
		"", ".*", "a", `.*\.a`, `.*\.(a|ab)`, `.*\.a.*?`, "(?i).*b", `^.*\pL{2}$`, `.*\Q.a`, "(", "a)(b", "(?=a)", "a{1001}", `(a)\1`,
		".*a{0,1000}a{0,1000}a{0,1000}a{0,1000}a{0,1000}",
	} {
		req.TransactionalIDPattern = &pattern
		c.ask("the pattern "+pattern, req)
	}
	req.TransactionalIDPattern, req.StateFilters = new(".*a"), []string{"Ongoing", unknownName}
	c.ask("a pattern and states", req)
	req.TransactionalIDPattern = new("(")
	c.ask("a bad pattern and states", req)
}

// turnPages follows the cursor to the end.
func (c *conn) turnPages(label string, req *kmsg.DescribeTopicPartitionsRequest) {
	for page := 1; ; page++ {
		next := c.ask(fmt.Sprint(label, ", page ", page), req).(*kmsg.DescribeTopicPartitionsResponse).NextCursor
		if next == nil {
			return
		}
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: next.Topic, Partition: next.Partition}
	}
}

func playPages(c *conn) {
	a, secret, missing, b := c.createTopic(3).name, c.createTopic(1).name, c.newName(), c.createTopic(5).name
	c.varyAlone(values{"Cursor": {}, "Topics": {}}, describePartitions(2, a))
	c.ask("bad names", describePartitions(9, "not legal", missing, a, a))
	c.ask("no name", describePartitions(9, "", a))
	c.ask("internal", describePartitions(9, offsetsTopic))
	for _, name := range []string{"", a, secret, missing, b} {
		for _, index := range []int32{-1, 0, 2, 3, 1000, math.MaxInt32} {
			req := describePartitions(2, b, missing, a)
			req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: name, Partition: index}
			c.ask(fmt.Sprintf("from %q, %d", name, index), req)
		}
	}
	// A listing goes to a user who sees none of the other scenarios' topics.
	describe := func(name string) kmsg.CreateACLsRequestCreation {
		return aclOn(kmsg.ACLResourceTypeTopic, name, "bob", kmsg.ACLOperationDescribe)
	}
	c.grant(describe(a), describe(missing), describe(b))
	defer c.revokeAll()
	bob := c.as("bob")
	for _, limit := range []int32{1, 2, 3, 4, 2000} {
		c.variation = fmt.Sprint("pages of ", limit)
		c.turnPages("named", describePartitions(limit, b, missing, secret, a))
		bob.turnPages("partly denied", describePartitions(limit, b, missing, secret, a))
		bob.turnPages("all", describePartitions(limit))
	}
	c.variation = ""
	for _, index := range []int32{-1, 1} {
		req := describePartitions(2)
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: missing, Partition: index}
		bob.ask(fmt.Sprint("all, from no topic, ", index), req)
	}
}

// playNewerRights sends this file's requests as a user with more and more rights.
func playNewerRights(c *conn) {
	t, m, name := c.createTopic(1), outsider(c.newName()), c.newName()
	c.must(m.commit(t, 1))
	c.newProducer(&name)
	missing, matching := topic{unknownName, unknownID}, listTransactions()
	matching.TransactionalIDPattern = &name
	requests := []kmsg.Request{
		metadata(t.name), fetch(t, 0, 0), listOffsets(t, -6, 0), describePartitions(1, t.name), matching,
		m.commit(t, 2), m.commit(missing, 2), fetchOffsets(m.group, t, 0), fetchOffsets(m.group, missing, 0), allOffsetsOf(m.group),
		&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true},
		describeLogDirs(missing), reassign(t, nil), updateFeature(unknownName),
	}
	c.askWithMoreRights(requests, slices.Concat(
		aclsOn(kmsg.ACLResourceTypeGroup, m.group, kmsg.ACLOperationDescribe, kmsg.ACLOperationRead),
		aclsOn(kmsg.ACLResourceTypeTopic, t.name, kmsg.ACLOperationDescribe, kmsg.ACLOperationRead),
		aclsOn(kmsg.ACLResourceTypeTransactionalId, name, kmsg.ACLOperationDescribe),
		aclsOn(kmsg.ACLResourceTypeCluster, "kafka-cluster", kmsg.ACLOperationDescribe, kmsg.ACLOperationAlter),
	))
}

// askWithMoreRights sends the requests as a user without rights, and again after each further grant.
func (c *conn) askWithMoreRights(requests []kmsg.Request, acls []kmsg.CreateACLsRequestCreation) {
	defer c.revokeAll()
	bob := c.as("bob")
	askAll := func() {
		for i, req := range requests {
			bob.ask(fmt.Sprint("request ", i), req)
		}
	}
	askAll()
	for _, acl := range acls {
		c.variation = fmt.Sprint("also ", acl.Operation, " on the ", acl.ResourceType)
		c.grant(acl)
		askAll()
	}
}

func aclsOn(kind kmsg.ACLResourceType, name string, ops ...kmsg.ACLOperation) (acls []kmsg.CreateACLsRequestCreation) {
	for _, op := range ops {
		acls = append(acls, aclOn(kind, name, "bob", op))
	}
	return acls
}
