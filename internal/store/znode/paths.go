package znode

import (
	"strconv"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// The nodes with fixed paths.
const (
	ClusterIDPath         = "/cluster/id"
	BrokersPath           = "/brokers/ids"
	BrokerSequencePath    = "/brokers/seqid"
	TopicsPath            = "/brokers/topics"
	ControllerPath        = "/controller"
	ControllerEpochPath   = "/controller_epoch"
	FeaturesPath          = "/feature"
	ProducerIDBlockPath   = "/latest_producer_id_block"
	DeletionsPath         = "/admin/delete_topics"
	ReassignmentPath      = "/admin/reassign_partitions"
	PreferredElectionPath = "/admin/preferred_replica_election"

	configPath    = "/config"
	consumersPath = "/consumers"
)

// BrokerPath is where a live broker is registered.
func BrokerPath(id int32) string { return BrokersPath + "/" + decimal(id) }

// TopicPath holds a topic's id and replica assignment.
func TopicPath(topic string) string { return TopicsPath + "/" + topic }

// DeletionPath exists while a topic is to be deleted.
func DeletionPath(topic string) string { return DeletionsPath + "/" + topic }

// PartitionsPath is the empty parent of a topic's partition nodes.
func PartitionsPath(topic string) string { return TopicPath(topic) + "/partitions" }

// PartitionPath is the empty parent of a partition's state node.
func PartitionPath(p kafka.Partition) string { return PartitionsPath(p.Topic) + "/" + decimal(p.Index) }

// StatePath holds a partition's leader and ISR.
func StatePath(p kafka.Partition) string { return PartitionPath(p) + "/state" }

func decimal(n int32) string { return strconv.Itoa(int(n)) }
