package node

import (
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestBadBytesEndOnlyTheirOwnConnection(t *testing.T) {
	b := startBroker(t, "millrace.max.request.partitions=2")
	b.createTopic("orders", 1)
	bystander := b.connect()
	whole := framed(produceRequest("orders", 0, 1, plainBatch("a")))
	for cause, data := range map[string]string{
		"invalid request size":                  "\xff\xfe\xfd\xfc garbage",
		"request too large":                     "\x7f\xff\xff\xff",
		"the limit for ApiVersions":             "\x01\x00\x00\x00\x00\x12\x00\x00",
		"HTTP request on a Kafka listener":      "GET / HTTP/1.1\r\nHost: broker\r\n\r\n",
		"TLS handshake on a plaintext listener": "\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
		"unknown request":                       "\x00\x00\x00\x0a\x7f\x7f\x00\x00\x00\x00\x00\x01\xff\xff",
		"unsupported request version":           "\x00\x00\x00\x0a\x00\x00\x00\x63\x00\x00\x00\x01\xff\xff",
		"malformed request":                     "\x00\x00\x00\x0e\x00\x03\x00\x01\x00\x00\x00\x01\xff\xff\x7f\xff\xff\xff",
		"truncated request":                     string(whole[:len(whole)-5]),
		"too many partitions":                   string(framed(fetchRequest("orders", 0, 0, 0))),
	} {
		conn := b.dial(t)
		conn.send([]byte(data))
		if tcp, _ := conn.Conn.(*net.TCPConn); cause == "truncated request" {
			must(t, tcp.CloseWrite())
		}
		conn.wantClosed()
		b.awaitLog(cause)
		mustProduce(t, bystander, "orders", 0, cause)
	}
}

func TestAFloodOfBadPeersIsNotAFloodOfLogLines(t *testing.T) {
	b := startBroker(t)
	const flood = 100
	for range flood {
		conn := b.dial(t)
		conn.send([]byte("GET / HTTP/1.1\r\n\r\n"))
		conn.wantClosed()
	}
	b.stop()
	if lines := strings.Count(b.logged.String(), "HTTP request"); lines == 0 || lines > flood/5 {
		t.Errorf("%d connections made %d lines", flood, lines)
	}
}

func TestRequestsBeforeABadOneKeepTheirReplies(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1, "flush.messages=1")
	conn := b.dial(t)
	conn.send(append(framed(produceRequest("orders", 0, -1, plainBatch("a"))), "\xff\xff\xff\xff"...))
	resp := &kmsg.ProduceResponse{Version: 11}
	conn.receive(0, resp)
	wantCode(t, resp.Topics[0].Partitions[0].ErrorCode, nil)
	conn.wantClosed()
}

func TestATooNewApiVersionsIsToldWhatThereIs(t *testing.T) {
	b := startBroker(t)
	conn := b.dial(t)
	conn.send(framed(
		&kmsg.ApiVersionsRequest{Version: 99},
		&kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "test", ClientSoftwareVersion: "1.0"},
		&kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "no spaces", ClientSoftwareVersion: "1.0"},
	))
	refused, granted, invalid := &kmsg.ApiVersionsResponse{}, &kmsg.ApiVersionsResponse{Version: 4}, &kmsg.ApiVersionsResponse{Version: 4}
	conn.receive(0, refused)
	conn.receive(1, granted)
	conn.receive(2, invalid)
	wantCode(t, refused.ErrorCode, kerr.UnsupportedVersion)
	wantEqual(t, "range", [2]int16{refused.ApiKeys[0].ApiKey, refused.ApiKeys[0].MaxVersion}, [2]int16{18, 5})
	wantEqual(t, "Produce", [3]int16{granted.ApiKeys[0].ApiKey, granted.ApiKeys[0].MinVersion, granted.ApiKeys[0].MaxVersion}, [3]int16{0, 0, 13})
	wantCode(t, invalid.ErrorCode, kerr.InvalidRequest)
}

func TestStaleControlRequestsChangeNothing(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	conn := b.connect()
	stop := func(controllerEpoch int32, brokerEpoch int64) int16 {
		req := &kmsg.StopReplicaRequest{ControllerEpoch: controllerEpoch, BrokerEpoch: brokerEpoch, Topics: []kmsg.StopReplicaRequestTopic{
			{Topic: "orders", PartitionStates: []kmsg.StopReplicaRequestTopicPartitionState{{LeaderEpoch: -2, Delete: true}}},
		}}
		return ask[*kmsg.StopReplicaResponse](t, conn, 4, req).ErrorCode
	}
	wantCode(t, stop(0, b.epoch.Load()), kerr.StaleControllerEpoch)
	wantCode(t, stop(1, b.epoch.Load()-1), kerr.StaleBrokerEpoch)
	wantCode(t, ask[*kmsg.UpdateMetadataResponse](t, conn, 8, &kmsg.UpdateMetadataRequest{BrokerEpoch: -1}).ErrorCode, kerr.StaleControllerEpoch)
	wantCode(t, ask[*kmsg.LeaderAndISRResponse](t, conn, 7, &kmsg.LeaderAndISRRequest{BrokerEpoch: -1}).ErrorCode, kerr.StaleControllerEpoch)
	mustProduce(t, conn, "orders", 0, "still led")
}
