package clustercmd

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clustercmd/placement"
	"github.com/millrace-broker/millrace/internal/sched"
)

const (
	firstPause = 100 * time.Millisecond
	longPause  = 2 * time.Second
	// metadataDelay is how long a broker's view may take to show what the controller has done.
	metadataDelay = 5 * time.Second
)

// replicaSizes holds the bytes of each replica.
type replicaSizes map[kafka.Partition]map[int32]int64

// readSizes returns the sizes of the moves' replicas. They are only displayed, so it leaves out what it cannot learn,
// and does not wait long for it.
func readSizes(ctx context.Context, c *client.Client, moves []placement.Move) replicaSizes {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout()/3)
	defer cancel()
	brokers, _ := c.Admin.ListBrokers(ctx)
	view := client.View{Brokers: brokers}
	asked := map[int32]kadm.TopicsSet{}
	for _, m := range moves {
		for _, id := range slices.Concat(m.From, m.Added()) {
			if partitions := asked[id]; view.IsUp(id) {
				partitions.Add(m.Topic, m.Index)
				asked[id] = partitions
			}
		}
	}
	sizes := replicaSizes{}
	for broker, partitions := range asked {
		dirs, _ := c.Admin.DescribeBrokerLogDirs(ctx, broker, partitions)
		dirs.EachPartition(func(p kadm.DescribedLogDirPartition) {
			id := kafka.Partition{Topic: p.Topic, Index: p.Partition}
			if sizes[id] == nil {
				sizes[id] = map[int32]int64{}
			}
			sizes[id][broker] = max(sizes[id][broker], p.Size)
		})
	}
	return sizes
}

// of returns how many bytes a move has copied, and has to copy in all.
func (s replicaSizes) of(m placement.Move) (copied, total int64) {
	var whole int64
	for _, size := range s[m.Partition] {
		whole = max(whole, size)
	}
	for _, id := range m.Added() {
		copied += s[m.Partition][id]
		total += whole
	}
	return copied, total
}

// progress is how far a journal's moves have come.
type progress struct {
	ended, moves            int
	copiedBytes, totalBytes int64
	awaited                 []int32 // brokers that are down, and without which a move cannot end
}

// follow returns when none of the moves is under way. It retries failures, such as a change of controller, for
// the client's time-out.
func (j *journal) follow(ctx context.Context, c *client.Client, report func(progress)) error {
	lastAnswer := time.Now()
	return poll(ctx, func() (bool, error) {
		progress, err := j.progress(ctx, c)
		if err != nil {
			if time.Since(lastAnswer) < c.Timeout() {
				return false, nil
			}
			return false, err
		}
		lastAnswer = time.Now()
		report(progress)
		return progress.ended == progress.moves, nil
	})
}

func (j *journal) progress(ctx context.Context, c *client.Client) (progress, error) {
	ctx, cancel := c.WithTimeout(ctx)
	defer cancel()
	moving, err := listMoves(ctx, c)
	if err != nil {
		return progress{}, err
	}
	brokers, err := c.Admin.ListBrokers(ctx)
	if err != nil {
		return progress{}, err
	}
	view := client.View{Brokers: brokers}
	sizes := readSizes(ctx, c, j.Moves)
	p := progress{moves: len(j.Moves)}
	for _, m := range j.Moves {
		copied, total := sizes.of(m)
		if slices.Equal(moving[m.Partition].To, m.To) {
			p.awaited = append(p.awaited, slices.DeleteFunc(slices.Clone(m.To), view.IsUp)...)
		} else {
			p.ended++
			copied = total
		}
		p.copiedBytes += copied
		p.totalBytes += total
	}
	slices.Sort(p.awaited)
	p.awaited = slices.Compact(p.awaited)
	return p, nil
}

// verify sorts the partitions of moves that have ended into those that are where they should be, and those that
// are not. A partition that has been deleted is in neither.
func (j *journal) verify(ctx context.Context, c *client.Client) (arrived, misplaced []client.Partition, err error) {
	began := time.Now()
	err = poll(ctx, func() (bool, error) {
		ctx, cancel := c.WithTimeout(ctx)
		defer cancel()
		view, err := c.View(ctx)
		partitions := view.ByID()
		arrived, misplaced = nil, nil
		for _, m := range j.Moves {
			if p, exists := partitions[m.Partition]; slices.Equal(p.Replicas, m.To) {
				arrived = append(arrived, p)
			} else if exists {
				misplaced = append(misplaced, p)
			}
		}
		return len(misplaced) == 0 || time.Since(began) > min(metadataDelay, c.Timeout()), err
	})
	return arrived, misplaced, err
}

// checkDrained fails if a leaving broker has a replica that is not among the moves, such as one of a topic that was
// created while they went on.
func (j *journal) checkDrained(ctx context.Context, c *client.Client) error {
	if len(j.Leaving) == 0 {
		return nil
	}
	view, err := c.View(ctx)
	moved := make(map[kafka.Partition]bool)
	for _, m := range j.Moves {
		moved[m.Partition] = true
	}
	left := slices.DeleteFunc(view.Partitions, func(p client.Partition) bool {
		return moved[p.Partition] || len(placement.Without(p.Replicas, j.Leaving)) == len(p.Replicas)
	})
	if len(left) > 0 {
		return fmt.Errorf("the drain has left %s behind, such as %s: run 'millrace cluster drain %s' again",
			cli.Count(len(left), "partition", "partitions"), left[0].Partition, cli.IDs(j.Leaving))
	}
	return err
}

// poll calls step, less and less often, until it is done or fails.
func poll(ctx context.Context, step func() (done bool, err error)) error {
	for pause := firstPause; ; pause = min(pause+pause/4, longPause) {
		if done, err := step(); done || err != nil {
			return err
		}
		if err := sched.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
