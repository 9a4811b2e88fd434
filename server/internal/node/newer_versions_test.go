package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func greet(t *testing.T, to kmsg.Requestor, clusterID *string, node int32) (errorCode int16) {
	t.Helper()
	req := &kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1", ClusterID: clusterID, NodeID: node}
	return ask[*kmsg.ApiVersionsResponse](t, to, 5, req).ErrorCode
}

func TestAClientThatMeantAnotherBrokerIsSentBack(t *testing.T) {
	b := startBroker(t)
	conn := b.connect()
	wantCode(t, greet(t, conn, nil, -1), nil)
	wantCode(t, greet(t, conn, &b.clusterID, b.id), nil)
	wantCode(t, greet(t, conn, &b.clusterID, b.id+1), kerr.RebootstrapRequired)
	wantCode(t, greet(t, conn, new("another"), b.id), kerr.RebootstrapRequired)
	wantCode(t, greet(t, conn, &b.clusterID, -1), kerr.InvalidRequest)
	wantCode(t, greet(t, conn, nil, b.id), kerr.InvalidRequest)
}

func TestIDsAreCheckedOnlyAfterALogin(t *testing.T) {
	b := startLoginBroker(t)
	wantCode(t, greet(t, b.dial(t), new("a guess"), b.id), nil)
	wantCode(t, greet(t, b.dial(t).as(plainLogin("ann")), new("a guess"), b.id), kerr.RebootstrapRequired)
}

func TestNothingAwaitsAnUpload(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	conn := b.connect()
	mustProduce(t, conn, "orders", 0, "a")
	const earliestPendingUpload, latest = -6, -1
	wantEqual(t, "the end in v10", listOffset(t, conn, 10, "orders", latest).Offset, 1)
	wantCode(t, listOffset(t, conn, 10, "orders", earliestPendingUpload).ErrorCode, kerr.UnsupportedVersion)
	pending := listOffset(t, conn, 11, "orders", earliestPendingUpload)
	wantCode(t, pending.ErrorCode, nil)
	wantEqual(t, "offset", pending.Offset, -1)
}

func TestNothingIsFencedOrCordoned(t *testing.T) {
	b := startBroker(t)
	cluster := ask[*kmsg.DescribeClusterResponse](t, b.connect(), 2, &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: true})
	wantEqual(t, "brokers", len(cluster.Brokers), 1)
	wantEqual(t, "fenced", cluster.Brokers[0].IsFenced, false)
	dirs := ask[*kmsg.DescribeLogDirsResponse](t, b.connect(), 5, &kmsg.DescribeLogDirsRequest{}).Dirs
	wantEqual(t, "directories", len(dirs), 1)
	wantEqual(t, "cordoned", dirs[0].IsCordoned, false)
}

func TestAReassignmentCanBeKeptFromChangingTheFactor(t *testing.T) {
	c := startCluster(t, 2)
	c.place(1)
	reassign := func(mayResize bool, replicas ...int32) (errorCode int16) {
		resp := ask[*kmsg.AlterPartitionAssignmentsResponse](t, c.controller().connect(), 1, &kmsg.AlterPartitionAssignmentsRequest{
			AllowReplicationFactorChange: mayResize, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
				Topic: placed.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}},
			}},
		})
		wantEqual(t, "the flag in the answer", resp.AllowReplicationFactorChange, mayResize)
		return resp.Topics[0].Partitions[0].ErrorCode
	}
	wantCode(t, reassign(false, 1, 2), kerr.InvalidReplicationFactor)
	wantCode(t, reassign(false, 1, 1), kerr.InvalidReplicaAssignment)
	wantCode(t, reassign(false), kerr.NoReassignmentInProgress)
	wantCode(t, reassign(false, 2), nil)
	wantCode(t, reassign(false, 2, 1), kerr.InvalidReplicationFactor) // whether or not both hold it for now
	c.awaitPlaced(2, 2)
	wantCode(t, reassign(true, 2, 1), nil)
	c.awaitPlaced(2, 2, 1)
	wantCode(t, reassign(false, 2), kerr.InvalidReplicationFactor)
}

func TestTransactionsAreListedByPattern(t *testing.T) {
	b := startBroker(t, "transaction.state.log.num.partitions=1")
	for _, name := range []string{"pay", "payments", "repay"} {
		startTxnProducer(testCluster{b}, name)
	}
	for pattern, want := range map[string]string{
		"": "0 [pay payments repay]", "pay": "0 [pay]", "pay.*": "0 [pay payments]", "x": "0 []",
		"(": "128 []", strings.Repeat("a{1000}", 9): "128 []",
	} {
		resp := ask[*kmsg.ListTransactionsResponse](t, b.connect(), 2, &kmsg.ListTransactionsRequest{DurationFilterMillis: -1, TransactionalIDPattern: &pattern})
		var ids []string
		for _, state := range resp.TransactionStates {
			ids = append(ids, state.TransactionalID)
		}
		wantEqual(t, pattern, fmt.Sprint(resp.ErrorCode, ids), want)
	}
}
