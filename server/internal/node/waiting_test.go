package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func pollOfWide(partitions int, waitMs int32) *kmsg.FetchRequest {
	poll := fetchRequest("wide", make([]int64, partitions)...)
	poll.Version, poll.MinBytes, poll.MaxWaitMillis = 12, 1, waitMs
	return poll
}

func TestIdleConsumersStayConnected(t *testing.T) {
	const consumers, partitions, polls, waitMs = 6, 100, 3, 100
	for name, firstEpoch := range map[string]int32{"with sessions": 0, "without": -1} {
		t.Run(name, func(t *testing.T) {
			b := startBroker(t, "millrace.max.waiting.request.bytes=200000")
			b.createTopic("wide", partitions)
			var all errgroup.Group
			for range consumers {
				conn, poll := b.connect(), pollOfWide(partitions, waitMs)
				poll.SessionEpoch = firstEpoch
				all.Go(func() error {
					began := time.Now()
					for range polls {
						resp, err := poll.RequestWith(t.Context(), conn)
						if err != nil {
							return err
						}
						if resp.SessionID != 0 {
							poll.Topics, poll.SessionID = nil, resp.SessionID
							poll.SessionEpoch++
						}
					}
					wantEqual(t, "asked in a busy loop", time.Since(began) < (polls-1)*waitMs*time.Millisecond, false)
					return nil
				})
			}
			must(t, all.Wait())
		})
	}
}

func TestAnIdleSessionIsNotChargedForItsFirstRequest(t *testing.T) {
	b := startBroker(t, "millrace.max.waiting.request.bytes=1")
	b.createTopic("wide", 100)
	conn, poll := b.connect(), pollOfWide(100, 0)
	poll.SessionEpoch = 0
	poll.SessionID = ask[*kmsg.FetchResponse](t, conn, 12, poll).SessionID
	poll.Topics, poll.SessionEpoch, poll.MaxWaitMillis = nil, 1, 20
	ask[*kmsg.FetchResponse](t, conn, 12, poll)
	wantEqual(t, "answered early", strings.Contains(b.logged.String(), "answered a long poll early"), false)
}

func TestWideLongPollsShareALimit(t *testing.T) {
	b := startBroker(t, "millrace.max.waiting.request.bytes=100000")
	b.createTopic("wide", 100)
	ended := make(chan error, 2)
	for range 2 {
		conn := b.connect()
		go func() {
			_, err := conn.Request(t.Context(), pollOfWide(100, longWait))
			ended <- err
		}()
	}
	b.awaitLog("answered a long poll early: millrace.max.waiting.request.bytes")
	must(t, <-ended)
	mustProduce(t, b.connect(), "wide", 0, "a")
	must(t, <-ended)
}

func TestWideLongPollsGiveWayToRequestsInLine(t *testing.T) {
	b := startBroker(t, "millrace.max.request.handling.bytes=1048576") // for the poll or the answer, not both
	b.createTopic("wide", 1000)
	ctx, cancel := context.WithCancel(t.Context())
	var polling sync.WaitGroup
	defer polling.Wait()
	defer cancel()
	consumer, admin := b.connect(), b.connect()
	polling.Go(func() {
		for ctx.Err() == nil {
			if _, err := consumer.Request(ctx, pollOfWide(1000, longWait)); err != nil && ctx.Err() == nil {
				t.Error(err)
			}
		}
	})
	wide := &kmsg.MetadataRequest{Topics: slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new("wide")}}, 3)}
	for began := time.Now(); !strings.Contains(b.logged.String(), "answered a long poll early: millrace.max.request.handling.bytes"); {
		if time.Since(began) > testPatience {
			t.Fatal("no long poll gave way")
		}
		ask[*kmsg.MetadataResponse](t, admin, 12, wide)
	}
}

func TestAPauseOfTheDiskClosesNoProducer(t *testing.T) {
	const producers, requests = 4, 200
	b := startCluster(t, 1, "millrace.max.waiting.request.bytes=50000")[0]
	disk := b.useStallingDisk("millrace.log.dir.stall.timeout.ms=30000")
	testCluster{b}.placeIn(stallingDir, "t", 1)
	mustProduce(t, b.connect(), "t", 0, "a")
	disk.SetHook(func(op memfs.Op, _ string) error {
		if op == memfs.OpSync {
			time.Sleep(50 * time.Millisecond)
		}
		return nil
	})
	req := produceRequest("t", 0, -1, plainBatch("v"))
	resp, err := b.connect().Request(t.Context(), req)
	must(t, err)
	const sizeAndCorrelationID = 8
	replyBytes := sizeAndCorrelationID + len(resp.AppendTo(nil))
	var all errgroup.Group
	for range producers {
		conn, err := net.Dial("tcp", b.Addr())
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(testPatience)))
		_, err = conn.Write(slices.Repeat(new(kmsg.RequestFormatter).AppendRequest(nil, req, 1), requests))
		must(t, err)
		all.Go(func() error {
			_, err := io.CopyN(io.Discard, conn, int64(requests*replyBytes))
			return err
		})
	}
	must(t, all.Wait())
}

func TestRequestsThatCanNeitherBeAnsweredNorWaitKeepTheirConnections(t *testing.T) {
	const members, topics = 70, 60
	b := startGroupBroker(t, "millrace.max.request.handling.bytes=1048576", "millrace.max.waiting.request.bytes=1")
	b.createTopic("wide", 1000)
	subscription := strings.Repeat("t", 3000)
	leader := b.groupClient("g", subscription).enter()
	var entered []<-chan error
	for range members - 1 {
		entered = append(entered, b.groupClient("g", subscription).enterLater())
	}
	eventually(t, "every join", func() bool { return len(leader.describe(5).Members) == members })

	poller, polled := b.connect(), make(chan error, 1)
	go func() { // It takes most of the memory for handling, for a second at a time.
		for {
			resp, err := pollOfWide(1000, longWait).RequestWith(t.Context(), poller)
			if err != nil || len(resp.Topics[0].Partitions[0].RecordBatches) > 0 {
				polled <- err
				return
			}
		}
	}()
	eventually(t, "a join that is to be repeated", func() bool {
		_, err := leader.tryJoin(9)
		if !errors.Is(err, kerr.CoordinatorLoadInProgress) {
			must(t, err)
		}
		return err != nil
	})
	round := 0
	eventually(t, "topics that are created and not described", func() bool {
		round++
		req := &kmsg.CreateTopicsRequest{TimeoutMillis: longWait}
		for i := range topics {
			valid := kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprint(round, "-", i), NumPartitions: 1, ReplicationFactor: 1}
			req.Topics = append(req.Topics, valid, kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprint("?", i)})
		}
		first := ask[*kmsg.CreateTopicsResponse](t, leader.conn, 7, req).Topics[0]
		wantEqual(t, "a new topic's error", first.ErrorCode, 0)
		return first.ConfigErrorCode == kerr.RequestTimedOut.Code
	})

	mustProduce(t, b.connect(), "wide", 0, "a")
	must(t, <-polled)
	eventually(t, "the leader's join", func() bool { return leader.tryEnter() == nil })
	for _, done := range entered {
		must(t, <-done)
	}
}
