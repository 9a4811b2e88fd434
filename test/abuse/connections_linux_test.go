//go:build integration

package abuse

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestTenThousandIdleConnections(t *testing.T) {
	const connections, used = 10_000, 200
	r := start(t, harness.Settings{"max.connections": "11000"})
	// Some have been busy, and must not keep what that took.
	fetch, produce := fetchRequest(12, "none", 1000, 0), produceRequest("none", oneToEach, make([][]byte, 1000)...)
	r.flood(4, used, func(*wire.Client, int) error {
		conn := r.connect()
		_, fetchErr := conn.Request(t.Context(), fetch)
		_, produceErr := conn.Request(t.Context(), produce)
		return errors.Join(fetchErr, produceErr)
	})
	r.occupy(connections-used, nil)
	_, err := r.connect().Request(t.Context(), kmsg.NewPtrMetadataRequest()) // which is accepted after all of those
	harness.Check(t, err)
	if open := r.Usage().Descriptors; open < connections {
		t.Errorf("the broker has only %d descriptors open", open)
	}
	r.wantHeapBelow(40e6)
	r.finish()
}

func TestClientsThatTrickleAreDropped(t *testing.T) {
	r := start(t, harness.Settings{"millrace.request.read.timeout.ms": "2000"})
	tricklers := r.occupy(1000, nil)
	request, sent := unfinishedProduce(1<<20), 0
	harness.Eventually(t, "the broker to drop them all", func() error {
		r.wantOrdinaryService()
		tricklers = slices.DeleteFunc(tricklers, func(conn net.Conn) bool {
			_, err := conn.Write(request[sent : sent+1])
			return err != nil
		})
		if sent++; len(tricklers) > 0 {
			return fmt.Errorf("%d are left", len(tricklers))
		}
		return nil
	})
	r.AwaitLog("request stalled")
	r.finish()
}

func TestClientsThatNeverRead(t *testing.T) {
	const topic = "large"
	r := start(t, nil)
	r.CreateTopic(topic, 1, 1, nil)
	records := batchOf(batch.Builder{}, make([]byte, 512<<10))
	_, err := r.connect().Request(t.Context(), produceRequest(topic, allToFirst, slices.Repeat([][]byte{records}, 16)...))
	harness.Check(t, err)

	// Replies that are converted in memory, sent from the file, and small but many.
	conns := slices.Concat(
		r.occupy(200, framed(fetchRequest(0, topic, 1, 0))),
		r.occupy(200, framed(fetchRequest(12, topic, 1, 0))),
		r.occupy(20, slices.Repeat(framed(kmsg.NewPtrApiVersionsRequest()), 20_000)),
	)
	awaitFirstByteOrEnd(t, conns)
	r.AwaitLog("millrace.max.unread.reply.bytes")
	r.finish()
}

func awaitFirstByteOrEnd(t *testing.T, conns []net.Conn) {
	t.Helper()
	deadline := time.Now().Add(harness.Patience)
	for _, conn := range conns {
		harness.Check(t, conn.SetReadDeadline(deadline))
		if _, err := io.ReadFull(conn, make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a request was neither answered nor refused")
		}
	}
}

func TestStalledFrames(t *testing.T) {
	r := start(t, harness.Settings{"socket.request.max.bytes": "48000000"})
	for _, wave := range []struct{ connections, size int }{{15, 40 << 20}, {40, 12 << 20}, {500, 1 << 20}, {300, 200 << 10}} {
		r.occupy(wave.connections, unfinishedProduce(wave.size))
		r.wantOrdinaryService()
	}
	r.AwaitLog("with queued.max.request.bytes used up")
	r.finish()
}

func TestConnectionChurn(t *testing.T) {
	r := start(t, nil)
	r.CreateTopic("empty", 1, 1, nil)
	metadata, poll := framed(kmsg.NewPtrMetadataRequest()), framed(fetchRequest(12, "empty", 1, time.Hour))
	lastWords := [][]byte{nil, metadata, metadata[:9], []byte("GET / HTTP/1.1\r\n\r\n"), poll}
	r.flood(8, 10_000, func(conn *wire.Client, n int) error {
		fleeting, err := r.dial(t.Context())
		if err != nil {
			return err
		}
		_, err = fleeting.Write(lastWords[n%len(lastWords)])
		if err = errors.Join(err, fleeting.Close()); err == nil && n%100 < 8 {
			_, err = conn.Request(t.Context(), kmsg.NewPtrApiVersionsRequest())
		}
		return err
	})
	r.finish()
}

func TestConnectionsCannotTakeTheLogsDescriptors(t *testing.T) {
	const topic, partitions = "wide", 300
	r := start(t, harness.Settings{"millrace.log.max.open.files": "0"}, "sh", "-c", `ulimit -n 256 && exec "$@"`, "sh")
	r.CreateTopic(topic, partitions, 1, nil)
	admin, writer := kadm.NewClient(r.Client()), r.connect()
	writeToAll := func() {
		batches := slices.Repeat([][]byte{batchOf(batch.Builder{}, []byte("value"))}, partitions)
		resp, err := produceRequest(topic, oneToEach, batches...).RequestWith(t.Context(), writer)
		harness.Check(t, err)
		for _, p := range resp.Topics[0].Partitions {
			harness.Check(t, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	writeToAll()
	r.occupy(1000, nil)
	r.AwaitLog("the limit on open files")
	writeToAll()
	r.wantOrdinaryService()

	r.abusers.leave()
	_, err := admin.DeleteTopic(t.Context(), topic)
	harness.Check(t, err)
	r.finish()
}

// Something else in the process, or on the machine, may use up the descriptors.
func TestTheBrokerOutlastsATimeWithoutDescriptors(t *testing.T) {
	const topic = "rolling"
	r := start(t, nil)
	r.CreateTopic(topic, 1, 1, harness.Settings{"segment.bytes": "1024"})
	writer := r.connect()
	write := func() error {
		resp, err := produceRequest(topic, allToFirst, batchOf(batch.Builder{}, make([]byte, 800))).RequestWith(t.Context(), writer)
		harness.Check(t, err)
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	}
	harness.Check(t, write())

	var limit unix.Rlimit
	harness.Check(t, unix.Prlimit(r.PID(), unix.RLIMIT_NOFILE, nil, &limit))
	harness.Check(t, unix.Prlimit(r.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: limit.Max}, nil))
	r.occupy(10, nil)
	r.AwaitLog("cannot accept a connection")
	if err := write(); !kerr.IsRetriable(err) {
		t.Errorf("a write that needs a new file got %v, want an error that clients retry", err)
	}
	harness.Check(t, unix.Prlimit(r.PID(), unix.RLIMIT_NOFILE, &limit, nil))
	harness.Check(t, write())
	r.finish()
}
