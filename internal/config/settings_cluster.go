package config

import (
	"fmt"

	"github.com/millrace-broker/millrace/internal/logdir"
)

const (
	replication section = "Replication"
	controller  section = "Controller"
)

// The values of [ReplicaSelectorClass], beside the empty one.
const (
	RackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
	leaderSelector    = "org.apache.kafka.common.replica.LeaderSelector"
)

// How followers keep up with leaders.
var (
	MinInsyncReplicas = declare(replication, "min.insync.replicas", intFrom(1), "1",
		"Writes with acks=all are refused while fewer replicas than this are in sync.").dynamic(clusterWide)
	ReplicaLagTimeMax = declare(replication, "replica.lag.time.max.ms", millisFrom(1), "30000",
		"A follower that has not caught up for this long is no longer in sync.")
	NumReplicaFetchers = declare(replication, "num.replica.fetchers", intFrom(1), "1",
		"Connections over which this broker fetches from each leader.").dynamic(clusterWide)
	ReplicaFetchMinBytes = declare(replication, "replica.fetch.min.bytes", intFrom(0), "1",
		"A leader holds a follower's fetch until it has this much to send.")
	ReplicaFetchWaitMax = declare(replication, "replica.fetch.wait.max.ms", intMillisFrom(0), "500",
		"The longest that a leader holds a follower's fetch.")
	ReplicaFetchMaxBytes = declare(replication, "replica.fetch.max.bytes", intFrom(0), "1048576",
		"How much a follower asks for from each partition. A first batch that is larger is still sent.")
	ReplicaFetchResponseMaxBytes = declare(replication, "replica.fetch.response.max.bytes", intFrom(0), "10485760",
		"How much a follower asks for in one fetch. A first batch that is larger is still sent.")
	ReplicaFetchBackoff = declare(replication, "replica.fetch.backoff.ms", intMillisFrom(0), "1000",
		"The pause before a follower tries a failed partition again.")
	ReplicaSocketTimeout = declare(replication, "replica.socket.timeout.ms", intMillisFrom(1), "30000",
		"How long a follower waits for its leader's answer.")
	ReplicaSocketReceiveBufferBytes = declare(replication, "replica.socket.receive.buffer.bytes", nonZero(intFrom(-1)), "65536",
		"The receive buffer of a follower's socket. -1 lets the kernel size it.").embedded("-1")
	ReplicaHighWatermarkCheckpointInterval = declare(replication, "replica.high.watermark.checkpoint.interval.ms", millisFrom(1),
		fmt.Sprint(logdir.DefaultHighWatermarkCheckpointInterval.Milliseconds()),
		"How often the high watermarks are saved.")
	NumReplicaAlterLogDirsThreads = declare(replication, "num.replica.alter.log.dirs.threads", intFrom(1), "",
		"How many replicas move between log directories at once. If not set, one for each directory.")
	ReplicaSelectorClass = declare(replication, "replica.selector.class", oneOf(leaderSelector, RackAwareSelector), "",
		"Which replica serves a consumer: the leader, or an in-sync one in the consumer's rack. No other class can be run.")
	interBrokerProtocolVersion = declare(replication, "inter.broker.protocol.version", protocolVersion, "3.9-IV0",
		"The release of Kafka whose requests and znodes this broker uses with the others.")
)

// How leaders are chosen and handed over.
var (
	ControllerSocketTimeout = declare(controller, "controller.socket.timeout.ms", intMillisFrom(1), "30000",
		"How long the controller and a broker wait for each other's answers.")
	UncleanLeaderElectionEnable = declare(controller, "unclean.leader.election.enable", boolean, "false",
		"Whether a replica that is out of sync may lead when no other can. That loses acknowledged records.").dynamic(clusterWide)
	ElectionWait = declare(controller, "millrace.election.wait.ms", millisFrom(0), "300000",
		"How long a partition waits for replicas that are away, when all that are back may have lost records. The longest log then leads.")
	AutoLeaderRebalanceEnable = declare(controller, "auto.leader.rebalance.enable", boolean, "true",
		"Whether leadership returns to each partition's first replica by itself.")
	LeaderImbalanceCheckInterval = declare(controller, "leader.imbalance.check.interval.seconds", secondsFrom(1), "300",
		"How often the controller looks for leadership to return.")
	LeaderImbalancePerBrokerPercentage = declare(controller, "leader.imbalance.per.broker.percentage", intFrom(0), "10",
		"Leadership is returned to a broker once others lead more than this share of its partitions.")
	ControlledShutdownEnable = declare(controller, "controlled.shutdown.enable", boolean, "true",
		"Whether a stopping broker first has its leadership moved to others.")
	ControlledShutdownMaxRetries = declare(controller, "controlled.shutdown.max.retries", intFrom(0), "3",
		"How often a stopping broker asks for that before it stops regardless.")
	ControlledShutdownRetryBackoff = declare(controller, "controlled.shutdown.retry.backoff.ms", millisFrom(0), "5000",
		"The pause between those attempts.")
)
