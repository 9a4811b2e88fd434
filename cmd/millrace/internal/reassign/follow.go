package reassign

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/cluster"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/placement"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/topicpart"
	"github.com/millrace-broker/millrace/internal/waiting"
)

const (
	firstPause = 100 * time.Millisecond
	longPause  = 2 * time.Second
	// settleTime is how long a broker's view may take to show what the controller has done.
	settleTime = 5 * time.Second
)

// Sizes holds the bytes of each replica.
type Sizes map[topicpart.ID]map[int32]int64

// Measure returns the sizes of the moves' replicas. They are only for show, so it leaves out what it cannot learn,
// and does not wait long for it.
func Measure(ctx context.Context, c *client.Client, moves []placement.Move) Sizes {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout()/3)
	defer cancel()
	brokers, _ := c.Admin.ListBrokers(ctx)
	view := cluster.View{Brokers: brokers}
	asked := map[int32]kadm.TopicsSet{}
	for _, m := range moves {
		for _, id := range slices.Concat(m.From, m.Added()) {
			if partitions := asked[id]; view.IsUp(id) {
				partitions.Add(m.Topic, m.Index)
				asked[id] = partitions
			}
		}
	}
	sizes := Sizes{}
	for broker, partitions := range asked {
		dirs, _ := c.Admin.DescribeBrokerLogDirs(ctx, broker, partitions)
		dirs.EachPartition(func(p kadm.DescribedLogDirPartition) {
			id := topicpart.ID{Topic: p.Topic, Index: p.Partition}
			if sizes[id] == nil {
				sizes[id] = map[int32]int64{}
			}
			sizes[id][broker] = max(sizes[id][broker], p.Size)
		})
	}
	return sizes
}

// Of returns how many bytes a move has copied, and has to copy in all.
func (s Sizes) Of(m placement.Move) (copied, total int64) {
	var whole int64
	for _, size := range s[m.ID] {
		whole = max(whole, size)
	}
	for _, id := range m.Added() {
		copied, total = copied+s[m.ID][id], total+whole
	}
	return copied, total
}

// Progress is how far a journal's moves have come.
type Progress struct {
	Ended, Moves            int
	CopiedBytes, TotalBytes int64
	Awaited                 []int32 // brokers that are down, and without which a move cannot end
}

// Follow returns when none of the moves is under way. It bears with failures, such as a change of controller, for
// the client's time-out.
func (j *Journal) Follow(ctx context.Context, c *client.Client, report func(Progress)) error {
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
		return progress.Ended == progress.Moves, nil
	})
}

func (j *Journal) progress(ctx context.Context, c *client.Client) (Progress, error) {
	ctx, cancel := c.Bounded(ctx)
	defer cancel()
	moving, err := cluster.Moving(ctx, c)
	if err != nil {
		return Progress{}, err
	}
	brokers, err := c.Admin.ListBrokers(ctx)
	if err != nil {
		return Progress{}, err
	}
	view := cluster.View{Brokers: brokers}
	sizes := Measure(ctx, c, j.Moves)
	p := Progress{Moves: len(j.Moves)}
	for _, m := range j.Moves {
		copied, total := sizes.Of(m)
		if slices.Equal(moving[m.ID].To, m.To) {
			p.Awaited = append(p.Awaited, slices.DeleteFunc(slices.Clone(m.To), view.IsUp)...)
		} else {
			p.Ended, copied = p.Ended+1, total
		}
		p.CopiedBytes, p.TotalBytes = p.CopiedBytes+copied, p.TotalBytes+total
	}
	slices.Sort(p.Awaited)
	p.Awaited = slices.Compact(p.Awaited)
	return p, nil
}

// Verify sorts the partitions of moves that have ended into those that are where they should be, and those that
// are not. A partition that has been deleted is in neither.
func (j *Journal) Verify(ctx context.Context, c *client.Client) (arrived, astray []cluster.Partition, err error) {
	began := time.Now()
	err = poll(ctx, func() (bool, error) {
		ctx, cancel := c.Bounded(ctx)
		defer cancel()
		view, err := cluster.Look(ctx, c)
		partitions := view.ByID()
		arrived, astray = nil, nil
		for _, m := range j.Moves {
			if p, exists := partitions[m.ID]; slices.Equal(p.Replicas, m.To) {
				arrived = append(arrived, p)
			} else if exists {
				astray = append(astray, p)
			}
		}
		return len(astray) == 0 || time.Since(began) > min(settleTime, c.Timeout()), err
	})
	return arrived, astray, err
}

// CheckEmpty fails if a leaving broker has a replica that is not among the moves, such as one of a topic that was
// created while they went on.
func (j *Journal) CheckEmpty(ctx context.Context, c *client.Client) error {
	if len(j.Leaving) == 0 {
		return nil
	}
	view, err := cluster.Look(ctx, c)
	moved := make(map[topicpart.ID]bool)
	for _, m := range j.Moves {
		moved[m.ID] = true
	}
	left := slices.DeleteFunc(view.Partitions, func(p cluster.Partition) bool {
		return moved[p.ID] || len(placement.Without(p.Replicas, j.Leaving)) == len(p.Replicas)
	})
	if len(left) > 0 {
		return fmt.Errorf("the drain has left %s behind, such as %s: run 'millrace cluster drain %s' again",
			cli.Count(len(left), "partition", "partitions"), left[0].ID, cli.IDs(j.Leaving))
	}
	return err
}

// poll calls step, less and less often, until it is done or fails.
func poll(ctx context.Context, step func() (done bool, err error)) error {
	for pause := firstPause; ; pause = min(pause+pause/4, longPause) {
		if done, err := step(); done || err != nil {
			return err
		}
		if err := waiting.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
