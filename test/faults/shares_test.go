//go:build integration && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

const (
	shareGroup    = "sharers"
	shareStates   = "__share_group_state"
	recordLock    = time.Second
	deliveryLimit = 5
	sharerCount   = 3
)

var sharedTopics = []string{ledger, accounts}

func (c *cluster) configureShareGroup() error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: shareGroup}
	for key, value := range map[string]string{"share.auto.offset.reset": "earliest", "share.isolation.level": "read_committed"} {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, resource)
	response, err := request.RequestWith(c.t.Context(), c.nodes[0].asker)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Resources[0].ErrorCode)
}

// knowsShareGroup is nil once the broker would begin the share group at the earliest record.
func (n *node) knowsShareGroup(ctx context.Context) error {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: shareGroup, ConfigNames: []string{"share.auto.offset.reset"},
	}}
	response, err := request.RequestWith(ctx, n.asker.SeedBrokers()[0])
	if err != nil {
		return err
	}
	if configs := response.Resources[0].Configs; len(configs) != 1 || configs[0].Value == nil || *configs[0].Value != "earliest" {
		return fmt.Errorf("broker %d has %+v", n.id, response.Resources[0])
	}
	return nil
}

// startSharers starts clients that outlast the writers, until drainShares.
func (w *workload) startSharers(seed uint64) {
	group := history.ShareGroup{Limit: deliveryLimit}
	for _, topic := range sharedTopics {
		group.Partitions = append(group.Partitions, partitionsIn(topic)...)
	}
	w.expect(shareGroup)
	w.record(func(h *history.History) { h.Shares = group })
	var ctx context.Context
	ctx, w.stopSharers = context.WithCancel(w.calls)
	for i := range sharerCount {
		s := &sharer{workload: w, name: fmt.Sprint("sharer ", i), random: rand.New(rand.NewPCG(seed, uint64(len(seats)+1+i)))}
		s.dawdles = i == 0
		w.launch(&w.sharers, s.name, func() (err error) {
			for err == nil && ctx.Err() == nil {
				err = s.attend(ctx)
			}
			return err
		})
	}
	w.launch(&w.sharers, "the share group's starts", func() error { return w.watchStarts(ctx) })
}

// sharer is one share consumer after another.
type sharer struct {
	*workload
	name   string
	random *rand.Rand
	// dawdles is for one that now and then lets its locks lapse.
	dawdles bool
}

func (s *sharer) attend(ctx context.Context) error {
	client, err := kgo.NewClient(s.cluster.options(kgo.ShareGroup(shareGroup), kgo.ConsumeTopics(sharedTopics...),
		kgo.FetchMaxWait(200*time.Millisecond), tapped(s.cluster.t, s.observe))...)
	if err != nil {
		return err
	}
	defer client.Close()
	life, cancel := context.WithTimeout(ctx, upTo(s.random, 15*sessionTimeout))
	defer cancel()
	for sleep(life, 3*recordInterval) {
		records := client.PollFetches(life).Records()
		if s.dawdles && s.random.IntN(40) == 0 {
			sleep(life, recordLock+recordLock/4)
		}
		for _, r := range records {
			read := history.Read{Partition: history.Partition{Topic: r.Topic, Index: r.Partition}, Record: recordOf(r), Previous: r.Offset - 1}
			s.record(func(h *history.History) { h.Reads = append(h.Reads, read) })
			r.Ack(s.judge(r))
		}
	}
	return nil
}

// judge releases a few records every time, so that they reach the limit.
func (s *sharer) judge(r *kgo.Record) kgo.AckStatus {
	switch luck := s.random.IntN(20); {
	case r.Offset%199 == 0 || luck == 0:
		return kgo.AckRelease
	case luck == 1:
		return kgo.AckReject
	default:
		return kgo.AckAccept
	}
}

func (s *sharer) partition(topic [16]byte, index int32) history.Partition {
	return history.Partition{Topic: s.topicNames[topic], Index: index}
}

func (s *sharer) observe(broker string, request kmsg.Request) func(kmsg.Response) {
	call := &history.ShareCall{Consumer: s.name, Broker: broker}
	switch request := request.(type) {
	case *kmsg.ShareFetchRequest:
		call.Fetch = true
		for _, topic := range request.Topics {
			for _, p := range topic.Partitions {
				for _, b := range p.AcknowledgementBatches {
					addVerdicts(call, s.partition(topic.TopicID, p.Partition), b.FirstOffset, b.LastOffset, b.AcknowledgeTypes)
				}
			}
		}
	case *kmsg.ShareAcknowledgeRequest:
		for _, topic := range request.Topics {
			for _, p := range topic.Partitions {
				for _, b := range p.AcknowledgementBatches {
					addVerdicts(call, s.partition(topic.TopicID, p.Partition), b.FirstOffset, b.LastOffset, b.AcknowledgeTypes)
				}
			}
		}
	default:
		return nil
	}
	s.record(func(h *history.History) { call.Sent, h.Shares.Calls = s.now(), append(h.Shares.Calls, call) })
	return func(response kmsg.Response) {
		s.record(func(*history.History) {
			call.Ended, call.Answered = s.now(), response != nil
			s.noteAnswerLocked(call, response)
		})
	}
}

func addVerdicts(call *history.ShareCall, p history.Partition, first, last int64, types []int8) {
	for offset := first; offset <= last; offset++ {
		if status := kgo.AckStatus(types[min(int(offset-first), len(types)-1)]); status == kgo.AckAccept || status == kgo.AckReject {
			call.Verdicts = append(call.Verdicts, history.Verdict{Place: history.Place{Partition: p, Offset: offset}})
		}
	}
}

func (s *sharer) noteAnswerLocked(call *history.ShareCall, response kmsg.Response) {
	var overall int16
	codes := map[history.Partition]int16{}
	switch response := response.(type) {
	case *kmsg.ShareFetchResponse:
		overall = response.ErrorCode
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				partition := s.partition(topic.TopicID, p.Partition)
				codes[partition] = p.AcknowledgeErrorCode
				for _, acquired := range p.AcquiredRecords {
					for offset := acquired.FirstOffset; offset <= acquired.LastOffset; offset++ {
						place := history.Place{Partition: partition, Offset: offset}
						call.Deliveries = append(call.Deliveries, history.Delivery{Place: place, Count: int(acquired.DeliveryCount)})
					}
				}
			}
		}
	case *kmsg.ShareAcknowledgeResponse:
		overall = response.ErrorCode
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				codes[s.partition(topic.TopicID, p.Partition)] = p.ErrorCode
			}
		}
	}
	for i := range call.Verdicts {
		v := &call.Verdicts[i]
		switch code, told := codes[v.Partition]; {
		case overall == kerr.ShareSessionNotFound.Code, overall == kerr.InvalidShareSessionEpoch.Code, code == kerr.InvalidRecordState.Code:
			v.Effect = history.Refused
		case told && overall == 0 && code == 0:
			v.Effect = history.Confirmed
			s.successes[shareGroup]++
		}
	}
}

// watchStarts records how far the group has got, which tells the checker by when a record was finished.
func (w *workload) watchStarts(ctx context.Context) error {
	client, err := kgo.NewClient(w.cluster.options()...)
	if err != nil {
		return err
	}
	defer client.Close()
	for sleep(ctx, heartbeatInterval) {
		request := kmsg.NewPtrDescribeShareGroupOffsetsRequest()
		request.Groups = []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: shareGroup}}
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			continue
		}
		for _, topic := range response.Groups[0].Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode == 0 {
					place := history.Place{Partition: history.Partition{Topic: topic.Topic, Index: p.Partition}, Offset: p.StartOffset}
					w.record(func(h *history.History) {
						h.Shares.Starts = append(h.Shares.Starts, history.Start{Place: place, By: w.now()})
					})
				}
			}
		}
	}
	return nil
}

// drainShares stops the share consumers once the group has finished every record of the final logs.
func (w *workload) drainShares() error {
	defer w.sharers.Wait()
	defer w.stopSharers()
	return harness.Await(func() (err error) {
		w.record(func(h *history.History) {
			for _, p := range h.Shares.Partitions {
				records := h.Logs[p].Records
				passed := func(s history.Start) bool { return s.Partition == p && s.Offset > records[len(records)-1].Offset }
				if len(records) > 0 && !slices.ContainsFunc(h.Shares.Starts, passed) {
					err = errors.Join(err, fmt.Errorf("the share group has not finished %s", p))
				}
			}
		})
		return err
	})
}
