package api

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/internal/kafka"
)

// Size caps by kind of request. Decoding can take some thirty times a request's
// size, so each gets no more than it needs. socket.request.max.bytes caps all.
const (
	small    = 128 << 10
	medium   = 8 << 20
	large    = 32 << 20
	uncapped = math.MaxInt32
)

// declarations lists every request that the broker serves, and so advertises, in the order of the keys.
func declarations() []declaration {
	return []declaration{
		// librdkafka compresses nothing unless Produce is advertised from v0.
		{key: kmsg.Produce, newest: 13, maxBytes: uncapped, rule: inHandler, stream: (*session).produce},
		{key: kmsg.Fetch, newest: 18, maxBytes: large, rule: inHandler, stream: (*session).fetch},
		{key: kmsg.ListOffsets, newest: 11, maxBytes: medium, rule: inHandler, answer: always((*Server).listOffsets)},
		{key: kmsg.Metadata, newest: 13, maxBytes: medium, rule: inHandler, answer: always((*Server).metadata)},
		{key: kmsg.LeaderAndISR, newest: 7, maxBytes: large, rule: brokersOnly, answer: orHangUp((*Server).leaderAndISR)},
		{key: kmsg.StopReplica, newest: 4, maxBytes: large, rule: brokersOnly, answer: orHangUp((*Server).stopReplica)},
		{key: kmsg.UpdateMetadata, newest: 8, maxBytes: large, rule: brokersOnly, answer: orHangUp((*Server).updateMetadata)},
		{key: kmsg.ControlledShutdown, newest: 3, maxBytes: small, rule: brokersOnly, answer: byController((*controller.Controller).ControlledShutdown)},
		{key: kmsg.OffsetCommit, newest: 10, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).offsetCommit)},
		{key: kmsg.OffsetFetch, newest: 10, maxBytes: medium, rule: inHandler, answer: always((*Server).offsetFetch)},
		{key: kmsg.FindCoordinator, newest: 6, maxBytes: medium, rule: inHandler, answer: always((*Server).findCoordinator)},
		{key: kmsg.JoinGroup, newest: 9, maxBytes: medium, rule: inHandler, waits: true, answer: orHangUp((*Server).joinGroup)},
		{key: kmsg.Heartbeat, newest: 4, maxBytes: small, rule: inHandler, answer: always((*Server).heartbeat)},
		{key: kmsg.LeaveGroup, newest: 5, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).leaveGroup)},
		{key: kmsg.SyncGroup, newest: 5, maxBytes: large, rule: inHandler, waits: true, answer: orHangUp((*Server).syncGroup)},
		{key: kmsg.DescribeGroups, newest: 6, maxBytes: medium, rule: inHandler, answer: always((*Server).describeGroups)},
		{key: kmsg.ListGroups, newest: 5, maxBytes: small, rule: inHandler, answer: always((*Server).listGroups)},
		{key: kmsg.SASLHandshake, newest: 1, maxBytes: small, rule: anyone, stream: (*session).saslHandshake},
		{key: kmsg.ApiVersions, newest: 5, maxBytes: small, rule: anyone, answer: always((*Server).apiVersions)},
		{key: kmsg.CreateTopics, newest: 7, maxBytes: medium, rule: inHandler, waits: true, answer: orHangUp((*Server).createTopics)},
		{key: kmsg.DeleteTopics, newest: 6, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).deleteTopics)},
		{key: kmsg.DeleteRecords, newest: 2, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).deleteRecords)},
		{key: kmsg.InitProducerID, newest: 5, maxBytes: small, rule: inHandler, waits: true, answer: always((*Server).initProducerID)},
		{key: kmsg.OffsetForLeaderEpoch, newest: 4, maxBytes: medium, rule: inHandler, answer: always((*Server).offsetForLeaderEpoch)},
		{key: kmsg.AddPartitionsToTxn, newest: 5, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).addPartitionsToTxn)},
		{key: kmsg.AddOffsetsToTxn, newest: 4, maxBytes: small, rule: inHandler, waits: true, answer: always((*Server).addOffsetsToTxn)},
		{key: kmsg.EndTxn, newest: 5, maxBytes: small, rule: inHandler, waits: true, answer: always((*Server).endTxn)},
		{key: kmsg.WriteTxnMarkers, newest: 2, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).writeTxnMarkers)},
		{key: kmsg.TxnOffsetCommit, newest: 6, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).txnOffsetCommit)},
		{key: kmsg.DescribeACLs, newest: 3, maxBytes: small, rule: onCluster(kmsg.ACLOperationDescribe), answer: always((*Server).describeACLs)},
		{key: kmsg.CreateACLs, newest: 3, maxBytes: medium, rule: inHandler, answer: always((*Server).createACLs)},
		{key: kmsg.DeleteACLs, newest: 3, maxBytes: medium, rule: inHandler, answer: always((*Server).deleteACLs)},
		{key: kmsg.DescribeConfigs, newest: 4, maxBytes: medium, rule: inHandler, answer: always((*Server).describeConfigs)},
		{key: kmsg.AlterConfigs, newest: 2, maxBytes: medium, rule: inHandler, answer: always((*Server).alterConfigs)},
		{key: kmsg.AlterReplicaLogDirs, newest: 2, maxBytes: medium, rule: inHandler, answer: always((*Server).alterReplicaLogDirs)},
		{key: kmsg.DescribeLogDirs, newest: 5, maxBytes: medium, rule: onCluster(kmsg.ACLOperationDescribe), answer: always((*Server).describeLogDirs)},
		{key: kmsg.SASLAuthenticate, newest: 2, maxBytes: small, rule: anyone, stream: (*session).saslAuthenticate},
		{key: kmsg.CreatePartitions, newest: 3, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).createPartitions)},
		{key: kmsg.CreateDelegationToken, newest: 3, maxBytes: small, rule: inHandler, answer: always((*Server).createDelegationToken)},
		{key: kmsg.RenewDelegationToken, newest: 2, maxBytes: small, rule: inHandler, answer: always((*Server).renewDelegationToken)},
		{key: kmsg.ExpireDelegationToken, newest: 2, maxBytes: small, rule: inHandler, answer: always((*Server).expireDelegationToken)},
		{key: kmsg.DescribeDelegationToken, newest: 3, maxBytes: small, rule: inHandler, answer: always((*Server).describeDelegationToken)},
		{key: kmsg.DeleteGroups, newest: 3, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).deleteGroups)},
		{key: kmsg.ElectLeaders, newest: 2, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).electLeaders)},
		{key: kmsg.IncrementalAlterConfigs, newest: 1, maxBytes: medium, rule: inHandler, answer: always((*Server).incrementalAlterConfigs)},
		{key: kmsg.AlterPartitionAssignments, newest: 1, maxBytes: medium, rule: onCluster(kmsg.ACLOperationAlter), answer: byController((*controller.Controller).AlterPartitionReassignments)},
		{key: kmsg.ListPartitionReassignments, newest: 0, maxBytes: medium, rule: onCluster(kmsg.ACLOperationDescribe), answer: byController((*controller.Controller).ListPartitionReassignments)},
		{key: kmsg.OffsetDelete, newest: 0, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).offsetDelete)},
		{key: kmsg.DescribeClientQuotas, newest: 1, maxBytes: small, rule: onCluster(kmsg.ACLOperationDescribeConfigs), answer: always((*Server).describeClientQuotas)},
		{key: kmsg.AlterClientQuotas, newest: 1, maxBytes: medium, rule: inHandler, answer: always((*Server).alterClientQuotas)},
		{key: kmsg.DescribeUserSCRAMCredentials, newest: 0, maxBytes: medium, rule: inHandler, answer: always((*Server).describeSCRAMCredentials)},
		{key: kmsg.AlterUserSCRAMCredentials, newest: 0, maxBytes: medium, rule: inHandler, answer: always((*Server).alterSCRAMCredentials)},
		{key: kmsg.AlterPartition, newest: 3, maxBytes: large, rule: brokersOnly, answer: byController((*controller.Controller).AlterPartition)},
		{key: kmsg.UpdateFeatures, newest: 2, maxBytes: small, rule: onCluster(kmsg.ACLOperationAlter), answer: always((*Server).updateFeatures)},
		{key: kmsg.DescribeCluster, newest: 2, maxBytes: small, rule: inHandler, answer: always((*Server).describeCluster)},
		{key: kmsg.DescribeProducers, newest: 0, maxBytes: medium, rule: inHandler, answer: always((*Server).describeProducers)},
		{key: kmsg.DescribeTransactions, newest: 0, maxBytes: medium, rule: inHandler, answer: always((*Server).describeTransactions)},
		{key: kmsg.ListTransactions, newest: 2, maxBytes: medium, rule: inHandler, answer: always((*Server).listTransactions)},
		{key: kmsg.AllocateProducerIDs, newest: 0, maxBytes: small, rule: brokersOnly, answer: byController((*controller.Controller).AllocateProducerIDs)},
		{key: kmsg.ConsumerGroupHeartbeat, newest: 1, needs: kafka.NewGroups, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).consumerGroupHeartbeat)},
		{key: kmsg.ConsumerGroupDescribe, newest: 1, needs: kafka.NewGroups, maxBytes: medium, rule: inHandler, answer: always((*Server).consumerGroupDescribe)},
		{key: kmsg.ListConfigResources, newest: 1, maxBytes: small, rule: onCluster(kmsg.ACLOperationDescribeConfigs), answer: always((*Server).listConfigResources)},
		{key: kmsg.DescribeTopicPartitions, newest: 0, maxBytes: medium, rule: inHandler, answer: always((*Server).describeTopicPartitions)},
		{key: kmsg.ShareGroupHeartbeat, oldest: 1, newest: 1, needs: kafka.NewGroups, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).shareGroupHeartbeat)},
		{key: kmsg.ShareGroupDescribe, oldest: 1, newest: 1, needs: kafka.NewGroups, maxBytes: medium, rule: inHandler, answer: always((*Server).shareGroupDescribe)},
		{key: kmsg.ShareFetch, oldest: 1, newest: 2, needs: kafka.NewGroups, maxBytes: medium, rule: inHandler, stream: (*session).shareFetch},
		{key: kmsg.ShareAcknowledge, oldest: 1, newest: 2, needs: kafka.NewGroups, maxBytes: medium, rule: inHandler, stream: (*session).shareAcknowledge},
		{key: kmsg.InitializeShareGroupState, newest: 0, needs: kafka.NewGroups, maxBytes: medium, rule: brokersOnly, waits: true, answer: always((*Server).shareState)},
		{key: kmsg.ReadShareGroupState, newest: 0, needs: kafka.NewGroups, maxBytes: medium, rule: brokersOnly, waits: true, answer: always((*Server).shareState)},
		{key: kmsg.WriteShareGroupState, newest: 1, needs: kafka.NewGroups, maxBytes: medium, rule: brokersOnly, waits: true, answer: always((*Server).shareState)},
		{key: kmsg.DeleteShareGroupState, newest: 0, needs: kafka.NewGroups, maxBytes: medium, rule: brokersOnly, waits: true, answer: always((*Server).shareState)},
		{key: kmsg.ReadShareGroupStateSummary, newest: 1, needs: kafka.NewGroups, maxBytes: medium, rule: brokersOnly, waits: true, answer: always((*Server).shareState)},
		{key: kmsg.DescribeShareGroupOffsets, newest: 1, needs: kafka.NewGroups, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).describeShareGroupOffsets)},
		{key: kmsg.AlterShareGroupOffsets, newest: 0, needs: kafka.NewGroups, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).alterShareGroupOffsets)},
		{key: kmsg.DeleteShareGroupOffsets, newest: 0, needs: kafka.NewGroups, maxBytes: medium, rule: inHandler, waits: true, answer: always((*Server).deleteShareGroupOffsets)},
	}
}
