//go:build integration

package abuse

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// askAtOnce sends a request on many connections at once. Each must get a whole answer of at least leastBytes.
func (r *rig) askAtOnce(connections int, req kmsg.Request, leastBytes int) {
	r.t.Helper()
	frame := framed(req)
	r.flood(connections, connections, func(*wire.Client, int) error {
		conn, err := r.dial(r.t.Context())
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }() // so that its place is free for the next
		var size int32
		_, err = conn.Write(frame)
		err = errors.Join(err, conn.SetReadDeadline(time.Now().Add(harness.Patience)), binary.Read(conn, binary.BigEndian, &size))
		if err == nil {
			_, err = io.CopyN(io.Discard, conn, int64(size))
		}
		if err != nil || int(size) < leastBytes {
			return errors.Join(fmt.Errorf("%T got an answer of %d bytes", req, size), err)
		}
		return nil
	})
}

func TestManySearchesAndConversionsOfAHugeRecord(t *testing.T) {
	const topic, recordBytes = "huge", 45_000_000
	r := start(t, harness.Settings{"socket.request.max.bytes": "48000000"})
	r.CreateTopic(topic, 1, 1, harness.Settings{"max.message.bytes": "48000000"})
	write := produceRequest(topic, allToFirst, batchOf(batch.Builder{}, make([]byte, recordBytes)))
	write.Acks, write.TimeoutMillis = -1, int32(harness.Patience.Milliseconds())
	written, err := write.RequestWith(t.Context(), r.connect())
	harness.Check(t, err)
	harness.Check(t, kerr.ErrorForCode(written.Topics[0].Partitions[0].ErrorCode))

	search := &kmsg.ListOffsetsRequest{Version: 1, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: 1}}},
	}}
	r.flood(100, 100, func(conn *wire.Client, _ int) error {
		resp, err := search.RequestWith(t.Context(), conn)
		if err == nil && resp.Topics[0].Partitions[0].Offset != 0 {
			err = fmt.Errorf("a search found %+v", resp.Topics[0].Partitions[0])
		}
		return err
	})
	r.wantPeakWithinMemory()
	r.askAtOnce(10, fetchRequest(3, topic, 1, 0), recordBytes)
	r.finish()
}

func withACLs(more harness.Settings) harness.Settings {
	more["authorizer.class.name"], more["allow.everyone.if.no.acl.found"] = "kafka.security.authorizer.AclAuthorizer", "true"
	return more
}

// createACLs asks for count ACLs from first on, each on a topic of its own, and returns the outcome of the last.
func (r *rig) createACLs(conn *wire.Client, first, count int) error {
	req := &kmsg.CreateACLsRequest{Version: 1, Creations: make([]kmsg.CreateACLsRequestCreation, count)}
	for i := range req.Creations {
		req.Creations[i] = kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: fmt.Sprint("guarded-", first+i),
			ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral, Principal: fmt.Sprint("User:", first+i), Host: "*",
			Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
	}
	resp, err := req.RequestWith(r.t.Context(), conn)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Results[count-1].ErrorCode)
}

func describeAllACLs() *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		Version: 1, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func TestAStoreWithFarMoreACLsThanTheLimitStartsAndDescribesThem(t *testing.T) {
	const acls, perRequest, limit = 100_000, 2500, "millrace.max.stored.metadata.bytes"
	r := start(t, withACLs(harness.Settings{limit: "2000000000"}))
	r.flood(1, acls/perRequest, func(conn *wire.Client, n int) error { return r.createACLs(conn, n*perRequest, perRequest) })
	r.stop()

	delete(r.Settings, limit)
	r.Start()
	r.wantPeakWithinMemory()
	r.askAtOnce(10, describeAllACLs(), 30*acls)
	r.wantPeakWithinMemory()
	if err := r.createACLs(r.connect(), acls, 1); !errors.Is(err, kerr.PolicyViolation) {
		t.Errorf("one more ACL got %v", err)
	}
	r.Stop()
}
