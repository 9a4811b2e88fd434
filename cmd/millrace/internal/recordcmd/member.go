package recordcmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// This file is what consume does as a member of a group.

// The values of --group-protocol, which are also the types of group.
const (
	classicProtocol  = "classic"
	consumerProtocol = "consumer"
	shareProtocol    = "share"
)

func protocols() []string { return []string{classicProtocol, consumerProtocol, shareProtocol} }

func (c *consumer) groupOptions() []kgo.Opt {
	// One of these is known to whichever client the other members use.
	assigning := []kgo.Opt{kgo.Balancers(kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.StickyBalancer(), kgo.CooperativeStickyBalancer())}
	if c.protocol == consumerProtocol {
		assigning = []kgo.Opt{kgo.ServerSideBalancer(), kgo.Balancers(kgo.CooperativeStickyBalancer())} // which asks for uniform
	}
	return append(assigning,
		kgo.ConsumerGroup(c.group), kgo.ConsumeTopics(c.topic), kgo.AutoCommitMarks(), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, added map[string][]int32) {
			c.positions.assign(added[c.topic])
		}),
		kgo.AdjustFetchOffsetsFn(func(_ context.Context, committed map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			for index, fetched := range committed[c.topic] {
				if offset := fetched.EpochOffset().Offset; offset >= 0 {
					c.positions.resume(index, offset)
				} else {
					committed[c.topic][index] = kgo.NewOffset().At(c.positions.resumeUncommitted(index))
				}
			}
			return committed, nil
		}),
		kgo.OnPartitionsRevoked(func(ctx context.Context, cl *kgo.Client, revoked map[string][]int32) {
			c.positions.revoke(revoked[c.topic])
			_ = cl.CommitMarkedOffsets(ctx) // if it fails, the next owner prints some records again
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			c.positions.revoke(lost[c.topic])
		}),
	)
}

// checkGroup fails early if the group may not be read, and warns if its offsets override --from.
func (c *consumer) checkGroup(ctx context.Context, admin *client.Client) error {
	if c.protocol == consumerProtocol { // kgo would fall back on the classic one in silence
		if err := admin.Require(ctx, kmsg.ConsumerGroupHeartbeat, 1, "the consumer protocol"); err != nil {
			return err
		}
	}
	committed, err := client.RetryCoordinator(ctx, func() (kadm.OffsetResponses, error) { return admin.Admin.FetchOffsets(ctx, c.group) })
	if isShareGroup(ctx, admin, c.group) { // the broker would say that there is no such group, or that protocols differ
		return fmt.Errorf("group %q is a share group; use --group-protocol share", c.group)
	}
	if err != nil {
		return c.groupError(err)
	}
	if len(committed[c.topic]) > 0 && c.cmd.Flags().Changed("from") {
		cli.Notef(c.cmd, "warning: group %q resumes at its offsets, whatever --from says; move them with millrace group reset", c.group)
	}
	return nil
}

// confirmAssignment asks whether the member has all that it is to get. In the consumer protocol partitions come in
// steps, and the first may bring none.
func (w *watch) confirmAssignment(ctx context.Context) {
	described, _ := w.reader.Admin.DescribeConsumerGroups(ctx, w.group) // the next check asks again
	g := described[w.group]
	self, _ := w.reader.GroupMetadata()
	for _, m := range g.Members {
		if m.MemberID == self && g.AssignmentEpoch == g.Epoch {
			w.positions.confirm(m.TargetAssignment[w.topic])
		}
	}
}

func (c *consumer) groupError(err error) error {
	return fmt.Errorf("group %q: %w", c.group, client.Refusal(err, ""))
}

// rejoinsAfter reports whether err only ended one session in the group.
func (c *consumer) rejoinsAfter(err error) bool {
	if _, ok := errors.AsType[*kgo.ErrGroupSession](err); !ok {
		return false
	}
	_, refused := errors.AsType[*kerr.Error](err)
	return !refused || kerr.IsRetriable(err) || errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) ||
		errors.Is(err, kerr.FencedMemberEpoch) || errors.Is(err, kerr.StaleMemberEpoch)
}

// leave commits what was printed, and lets the other members have the partitions at once.
func (c *consumer) leave(ctx context.Context, reader *client.Client) error {
	if c.group == "" {
		return nil
	}
	ctx, cancel := reader.WithTimeout(ctx)
	defer cancel()
	if c.protocol == shareProtocol {
		return c.leaveShareGroup(ctx, reader)
	}
	err := reader.CommitMarkedOffsets(ctx)
	_ = reader.LeaveGroupContext(ctx) // if it fails, the session times out
	if err != nil {
		return fmt.Errorf("what was printed last is not committed: %w", c.groupError(err))
	}
	return nil
}
