package clustercmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clustercmd/placement"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
)

const (
	journalVersion  = 1
	maxJournalBytes = 256 << 20 // over a million moves
)

// journal is a set of moves and the throttles that were set for them.
type journal struct {
	Version   int              `json:"version"`
	Cluster   string           `json:"clusterId"`
	Moves     []placement.Move `json:"moves"`
	Throttles throttles        `json:"throttles"`
	Leaving   []int32          `json:"leaving,omitempty"` // the brokers that should be empty in the end

	path string // empty if it is in no file
}

// openJournal reads a journal, which must be of this cluster. If there is none, the error is [fs.ErrNotExist].
func openJournal(ctx context.Context, c *client.Client, path string) (*journal, error) {
	data, err := config.ReadAtMost(path, maxJournalBytes)
	if err != nil {
		return nil, err
	}
	j := &journal{path: path}
	if err := json.Unmarshal([]byte(config.DecodeText(data)), j); err != nil {
		return nil, fmt.Errorf("%s is not a journal of moves: %w", path, err)
	}
	lacksTarget := func(m placement.Move) bool { return len(m.To) == 0 }
	if j.Version != journalVersion || j.Cluster == "" || slices.ContainsFunc(j.Moves, lacksTarget) {
		return nil, fmt.Errorf("%s is not a journal of moves that this version of millrace wrote", path)
	}
	metadata, err := c.Admin.BrokerMetadata(ctx)
	if err == nil && metadata.Cluster != j.Cluster {
		err = fmt.Errorf("%s is the journal of cluster %s, and this is cluster %s", path, j.Cluster, metadata.Cluster)
	}
	return j, err
}

// journalOfAllMoves returns a journal, in no file and with no throttles, of all the moves that are under way.
func journalOfAllMoves(ctx context.Context, c *client.Client) (*journal, error) {
	moving, err := listMoves(ctx, c)
	return &journal{Moves: slices.SortedFunc(maps.Values(moving), func(a, b placement.Move) int {
		return a.Compare(b.Partition)
	})}, err
}

// checkNoJournal fails if there is a journal at path.
func checkNoJournal(path string) error {
	if _, err := os.Lstat(path); err != nil {
		return nil // creating the file reports any other problem
	}
	return fmt.Errorf("%s holds earlier moves: end them with 'millrace cluster follow' or 'millrace cluster cancel', or name another --journal", path)
}

func (j *journal) create() error {
	if err := j.write(j.path, os.O_EXCL); err != nil {
		return cmp.Or(checkNoJournal(j.path), fmt.Errorf("%w; name a file that can be written with --journal", err))
	}
	return nil
}

func (j *journal) update() error {
	next := j.path + ".new"
	if err := j.write(next, os.O_TRUNC); err != nil {
		return err
	}
	return os.Rename(next, j.path)
}

func (j *journal) write(path string, flag int) error {
	data, err := json.Marshal(j)
	if err != nil {
		return err
	}
	return cli.WriteFile(path, append(data, '\n'), flag, 0o644)
}

func (j *journal) delete() error {
	if j.path == "" {
		return nil
	}
	if err := os.Remove(j.path); !errors.Is(err, fs.ErrNotExist) { // another terminal may have been first
		return err
	}
	return nil
}

// createJournal writes the journal for moves that are throttled to rate bytes a second, or not at all if that is 0. It
// changes nothing in the cluster. foreign lists the brokers that keep a rate which somebody else has set.
func createJournal(
	ctx context.Context, c *client.Client, path string, moves []placement.Move, leaving []int32, rate int64,
) (j *journal, foreign []int32, err error) {
	view, err := c.View(ctx)
	if err != nil {
		return nil, nil, err
	}
	moving, err := listMoves(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	partitions := view.ByID()
	for _, m := range moves {
		if _, taken := moving[m.Partition]; taken || !slices.Equal(partitions[m.Partition].Replicas, m.From) {
			return nil, nil, fmt.Errorf("%s has changed since the plan was made; run the command again", m.Partition)
		}
	}
	j = &journal{path: path, Version: journalVersion, Cluster: view.ID, Moves: moves, Leaving: leaving}
	if rate > 0 {
		if foreign, err = j.Throttles.choose(ctx, c, view, moves, rate); err != nil {
			return nil, nil, err
		}
	}
	return j, foreign, j.create()
}

// start sets the throttles and hands the moves to the controller. If it fails, some of them may have started.
func (j *journal) start(ctx context.Context, c *client.Client) error {
	if err := j.Throttles.set(ctx, c); err != nil {
		return err
	}
	var req kadm.AlterPartitionAssignmentsReq
	for _, m := range j.Moves {
		req.Assign(m.Topic, m.Index, m.To)
	}
	_, err := alterAssignments(ctx, c, "move", req)
	return err
}

// cancel cancels the journal's moves that are under way, and returns how many those were.
func (j *journal) cancel(ctx context.Context, c *client.Client) (int, error) {
	moving, err := listMoves(ctx, c)
	if err != nil {
		return 0, err
	}
	var req kadm.AlterPartitionAssignmentsReq
	for _, m := range j.Moves {
		if slices.Equal(moving[m.Partition].To, m.To) { // if not, it has ended, or is somebody else's by now
			req.CancelAssign(m.Topic, m.Index)
		}
	}
	return alterAssignments(ctx, c, "cancel the move of", req)
}

// alterAssignments returns the number of partitions for which the controller did as asked.
func alterAssignments(ctx context.Context, c *client.Client, verb string, req kadm.AlterPartitionAssignmentsReq) (done int, err error) {
	results, err := c.Admin.AlterPartitionAssignments(ctx, req)
	if err != nil {
		return 0, fmt.Errorf("%s partitions: %w", verb, client.Refusal(err, ""))
	}
	failed := 0
	for _, r := range results.Sorted() {
		if r.Err == nil {
			done++
		} else if !errors.Is(r.Err, kerr.NoReassignmentInProgress) {
			failed++
			err = cmp.Or(err, fmt.Errorf("%s %s-%d: %w", verb, r.Topic, r.Partition, client.Refusal(r.Err, r.ErrMessage)))
		}
	}
	if failed > 1 {
		err = fmt.Errorf("%w, and likewise %d more", err, failed-1)
	}
	return done, err
}

// close removes the throttles that the journal lists, and then the journal. It returns the brokers whose rate
// somebody has changed since, and which therefore keep it.
func (j *journal) close(ctx context.Context, c *client.Client) (foreign []int32, err error) {
	if foreign, err = j.Throttles.remove(ctx, c); err != nil {
		return foreign, err
	}
	return foreign, j.delete()
}

// listMoves returns the reassignments that are under way, whoever began them.
func listMoves(ctx context.Context, c *client.Client) (map[kafka.Partition]placement.Move, error) {
	resp, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, c)
	if err == nil {
		err = client.RefusalOf(resp.ErrorCode, resp.ErrorMessage)
	}
	if err != nil {
		return nil, fmt.Errorf("list the moves under way: %w", err)
	}
	moves := map[kafka.Partition]placement.Move{}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			id := kafka.Partition{Topic: topic.Topic, Index: p.Partition}
			from, to := placement.Without(p.Replicas, p.AddingReplicas), placement.Without(p.Replicas, p.RemovingReplicas)
			moves[id] = placement.Move{Partition: id, From: from, To: to}
		}
	}
	return moves, nil
}
