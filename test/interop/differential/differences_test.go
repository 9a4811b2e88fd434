//go:build integration

package differential

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// difference is one way in which a row of docs/compatibility.md shows.
type difference struct {
	subject string
	request *regexp.Regexp // matches "Name v3: label"
	line    *regexp.Regexp // matches what mismatches returns
	whole   bool           // such a line accounts for the rest of the reply too
}

// inField is a difference that accounts only for the lines that it matches.
func inField(subject, request, line string) *difference {
	return &difference{subject, regexp.MustCompile(request), regexp.MustCompile(line), false}
}

// inOutcome is for a request that one side refuses and the other serves.
func inOutcome(subject, request, line string) *difference {
	d := inField(subject, request, line)
	d.whole = true
	return d
}

func TestDifferencesAreInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../docs/compatibility.md")
	harness.Check(t, err)
	for _, d := range slices.Concat(differences, kafka4.differences, newerVersions) {
		if !strings.Contains(string(page), "\n| "+d.subject+" | ") {
			t.Errorf("docs/compatibility.md has no row %q", d.subject)
		}
	}
}

// unexplained returns the mismatches that are no deliberate difference, and notes those that are.
func (c *comparison) unexplained(request string, lines []string) []string {
	for _, d := range c.allowed {
		if len(lines) == 0 || !d.request.MatchString(request) || !slices.ContainsFunc(lines, d.line.MatchString) {
			continue
		}
		if c.occurred[d] = true; d.whole {
			return nil
		}
		lines = slices.DeleteFunc(lines, d.line.MatchString)
	}
	return lines
}

const (
	everySetting = `^DescribeConfigs.*every setting of a broker$`
	unknownError = `: UNKNOWN_SERVER_ERROR -> `
	item         = `\[[^\]]*\]`
	onOneSide    = `: (present -> absent|absent -> present)$`
	emptied      = `: (list -> null|null -> list)$`
)

// ofSettings matches any line about one of the settings.
func ofSettings(keys ...string) string { return `\.Configs\[(` + strings.Join(keys, "|") + `)\]` }

// newerVersions are no differences from Kafka 4.4, which must not be let off with them.
var newerVersions = []*difference{
	inField("Newer requests and versions", `^ApiVersions`, `^\.ApiKeys\[(\d+\]\.MaxVersion: |[7-9]\d\]: absent -> present$)`),
	inField("Newer requests and versions", `^ApiVersions`,
		`^\.(Supported|Finalized)Features(: null -> list|\[(group|share|transaction)\.version\]: absent -> present|Epoch: 0 -> \d+)$`),
	inField("Newer requests and versions", `^FindCoordinator v6: CoordinatorType=2$`, `COORDINATOR_NOT_AVAILABLE -> INVALID_REQUEST$`),
	inField("[Settings of groups](reconfiguring.md#groups)", `Configs v\d: .*ResourceType=32$`, `ErrorCode: INVALID_REQUEST -> (0|INVALID_CONFIG)$`),
}

// differences are those from Kafka 3.9. Kafka 4.4 may show them too.
var differences = []*difference{
	inField("Requests left out", `^ApiVersions`, `^\.ApiKeys\[58\]: present -> absent`),

	inOutcome("Values that make Kafka throw", `IsolationLevel=2|MaxBytes=-1|MaxNumOffsets=-1|ElectionType=2|TopicStates twice|`+
		`unknown codec|not gzip|TopicID=\[0 |^CreatePartitions.*Topic=$|ReplicaAssignment.Partition=-1|`+
		`SaltedPassword=$|OwnerPrincipalName=|^ControlledShutdown.*(BrokerID=|on the cluster)|Configs.(Op|Name)=|^CreateACLs.*Creations|`+
		`^WriteTxnMarkers.*ProducerID=-1|Key=SCRAM|MatchType=3|Match=<nil>`, unknownError),
	inOutcome("Values that make Kafka throw", `^Metadata v12:.*(Topic=<nil>|TopicID=\[0 )`, `^\.Brokers: null -> list`),
	inOutcome("Values that make Kafka throw", `^OffsetForLeaderEpoch.*TopicStates twice, the outcome`, `LeaderEpoch: -1 -> 7`),
	inField("A name given twice", ` twice|^AddPartitionsToTxn.*Partitions=1$`, ` again\]`+onOneSide),
	inField("A name given twice", `^DescribeProducers.*Topics twice`, ` again\]\.Partitions(: list -> null|`+item+onOneSide+`)`),
	inOutcome("A name given twice", `ClientQuotas.*Entity twice`, `^\.Entries`+item+onOneSide),
	inField("A request that is denied as a whole", `^(LeaderAndISR|StopReplica|AlterPartitionAssignments|ListPartitionReassignments) v\d: ($|\w+ on )`,
		`^\.(Topics|Partitions)(: list -> null|`+item+`: present -> absent)$`),
	inField("A request that is denied as a whole", `^DescribeUserSCRAMCredentials v0: ($|\w+ on )`, `^\.Results`+item+onOneSide),
	inField("A topic named without partitions", `Partitions empty$`, `\.Topics(`+item+onOneSide+`|`+emptied+`)`),
	inField("A topic named without partitions", `^WriteTxnMarkers.*(Topics|Partitions) empty$`, `^\.Markers(`+item+onOneSide+`|`+emptied+`)`),
	inOutcome("A tagged field of a later version", `^Fetch v1[2-6]: .*ReplicaDirectoryID`, `^connection: closed -> open`),

	inField("A partition named twice in a Produce", `^Produce.* twice$`, `BaseOffset`),
	inField("A Produce without a whole batch", `^Produce v[0-2]: (empty|five bytes|cut short)$`, `ErrorCode: 0 -> INVALID_RECORD`),
	inField("A batch that claims append time", `^Fetch.*claims append time`, `RecordBatches\[#0\]`),
	inField("A repeated batch", `^Produce.*(again|step \d+)$`, `LogAppendTime: 1600\d+ -> -1`),
	inOutcome("A new producer whose sequence is not 0", `^Produce.*a stranger, not from 0$`, `ErrorCode: 0 -> NOT_ENOUGH_REPLICAS`),
	inField("A Fetch that reaches its size limit", `^Fetch.*MaxBytes=600$`,
		`RecordBatches\.Rest: part of a batch -> absent|Partitions\[1\]\.RecordBatches\[#\d\]: absent -> magic`),
	inField("Fetch v0 to v3", `^Fetch v[0-3]:`, `RecordBatches(\.Rest: part of a batch -> absent|\[#\d+\]: absent -> magic [01])`),
	inField("Fetch v0 to v3 from a transaction marker", `^Fetch v[0-3]: from a marker$`, `RecordBatches\[#([3-9]|\d\d)\]`),
	inField("A partition that a Fetch cannot read", `^Fetch`, `AbortedTransactions: list -> null|RecordBatches: null -> list`),
	inOutcome("Fetch sessions", `from another connection|Topic=x+$`, `^\.ErrorCode: 0 -> FETCH_SESSION_ID_NOT_FOUND`),
	inOutcome("ListOffsets by time after DeleteRecords", `^ListOffsets.*, by time$`, `\.Offset: -1 -> \d`),
	inField("ListOffsets with replica id -2", `^ListOffsets.*(ReplicaID=-2|debugging)$`, `UnknownTags\[19795\]: absent ->`),
	inOutcome("A partition named twice in ListOffsets v0", `^ListOffsets v0:.* twice$`, `ErrorCode: 0 -> INVALID_REQUEST`),

	inOutcome("Replica assignments", `^CreateTopics.*(ReplicaAssignment twice|Replicas=-1)$`, `ErrorCode: 0 -> INVALID_REPLICA_ASSIGNMENT`),
	inField("DeleteTopics with neither name nor id", `^DeleteTopics v6:.*(Topic=<nil>|TopicID=\[0 )`, `TOPIC_AUTHORIZATION_FAILED -> UNKNOWN_TOPIC_ID`),
	inField("A request for the controller at another broker", `^(ControlledShutdown|ElectLeaders) v\d: $`,
		`^\.ErrorCode: (0|STALE_CONTROLLER_EPOCH) -> NOT_CONTROLLER`),
	inOutcome("AlterPartition", `^AlterPartition.*New(Epoch)?ISR`, `ErrorCode: .* -> INVALID_REQUEST`),
	inField("UpdateMetadata from an old controller", `^Metadata.*after UpdateMetadata$`, `Rack: empty -> null|TopicID: 0+ -> id of`),
	inOutcome("StopReplica without deletion", `^OffsetForLeaderEpoch.*after StopReplica`, `ErrorCode: 0 -> UNKNOWN_TOPIC_OR_PARTITION`),
	inOutcome("LeaderAndIsr with another topic id", `^OffsetForLeaderEpoch.*TopicStates.TopicID=`, `ErrorCode: 0 -> UNKNOWN_TOPIC_OR_PARTITION`),

	inField("A join or commit that is refused", `^DescribeGroups.*(ProtocolType=|Protocols empty|Metadata=y+), the outcome`, `State: Empty -> Dead`),
	inOutcome("InitProducerId with a wrong epoch", `^InitProducerID.*ongoing, ProducerEpoch=2$`, `ErrorCode: 0 -> (INVALID_PRODUCER_EPOCH|PRODUCER_FENCED)`),
	inOutcome("InitProducerId with a wrong epoch", `^DescribeTransactions.*ongoing, ProducerEpoch=`, `State: \w+ -> Ongoing`),
	inField("DescribeTransactions of an empty transaction", `^DescribeTransactions`, `StartTimestamp: now\+0s -> -1`),

	inField("DescribeConfigs v0", `^DescribeConfigs v0`, `IsDefault: false -> true`),
	inField("Loggers", `^DescribeConfigs.*the loggers$`, `Configs\[(kafka|org|com|state)\.[^\]]*\]: present -> absent|Documentation: empty -> null`),
	inField("Loggers", `a logger, .*Value=debug$`, `INVALID_CONFIG -> 0`),
	inField("Which settings a broker lists", everySetting, `\.Configs`+item+onOneSide),
	inField("A broker's defaults", everySetting, ofSettings("max.connections", "queued.max.request.bytes", "sasl.server.max.receive.size",
		"num.recovery.threads.per.data.dir", "default.replication.factor", "zookeeper.ssl.enabled.protocols",
		"socket.receive.buffer.bytes", "group.consumer.assignors", "group.share.partition.max.record.locks",
		"group.coordinator.rebalance.protocols")),
	inField("How a broker's settings are shown", everySetting, ofSettings("broker.id", "node.id", "log.dirs", "authorizer.class.name", "super.users",
		"listener.security.protocol.map", "max.connections.per.ip.overrides", "metric.reporters", "ssl.cipher.suites",
		"process.roles", "controller.quorum.voters", "controller.quorum.bootstrap.servers", "broker.session.timeout.ms")),
	inField("How a broker's settings are shown", everySetting, ofSettings("group.share.max.size")+`\.ConfigType: 4 -> 3$`),
	inField("Which settings change live", everySetting, `\[(listeners|connections.max.reauth.ms|listener.name.*jaas.config)\]\.ReadOnly`),
	inField("Which settings change live", `'s (connections.max.reauth.ms|alter.config.policy.kraft|sasl.mechanism.controller)`, `INVALID_REQUEST -> 0`),
	inField("Appending to a list", `^IncrementalAlterConfigs.*appending, .*Value=$`, `INVALID_CONFIG -> 0`),
	inField("Appending to a list", `^DescribeConfigs.*appending, .*Value=(| compact , delete|compact,compact), the outcome`, ofSettings("cleanup.policy")),

	inOutcome("An ACL with an unknown type or operation", `ACLs.*(Type|Operation)=\d+$`, `(connection: closed|ErrorCode: 0) -> INVALID_REQUEST`),
	inOutcome("A quota of zero", `ClientQuotas.*Value=0(, the outcome)?$`, `ErrorCode: 0 -> INVALID_REQUEST|^\.Entries`+item+`: present -> absent`),

	inOutcome("A request out of turn while logging in", `(before logging in|^SASLHandshake.*twice)$`, `^connection: .* -> closed`),
	inOutcome("A SCRAM credential without salt", `Upsertions.Salt=(, the outcome)?$`, `ErrorCode: 0 -> (UNACCEPTABLE_CREDENTIAL|RESOURCE_NOT_FOUND)`),
	inField("A token's period that overflows", `DelegationToken`, `ExpiryTimestamp: -9\d+ -> now\+48h`),
}
