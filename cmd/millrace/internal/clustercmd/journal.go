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

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clustercmd/placement"
	"github.com/millrace-broker/millrace/internal/config"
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
