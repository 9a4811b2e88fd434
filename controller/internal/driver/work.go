package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/controller/internal/machine"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func (d *Driver) do(ctx context.Context, work machine.Work) error {
	switch work := work.(type) {
	case machine.ReadTopics:
		return d.readTopics(ctx, work)
	case machine.ReadStates:
		states, unreadable, err := znode.ReadStates(ctx, d.Store, work)
		if err == nil {
			d.Machine.StatesRead(work, states, unreadable)
		}
		return err
	case machine.ReadPolicies:
		return d.readPolicies(ctx, work)
	case machine.WriteStates:
		return d.writeStates(ctx, work)
	case machine.WriteTopics:
		return d.writeTopics(ctx, work)
	case machine.RemoveTopics:
		return d.removeTopics(ctx, work)
	case machine.WriteMoves:
		op := store.Delete(znode.ReassignmentPath, work.Version)
		if len(work.Moves) > 0 {
			op = store.Set(znode.ReassignmentPath, znode.EncodeMoves(work.Moves), work.Version)
		}
		_, err := d.write(ctx, []change{{op}})
		return err
	}
	panic(fmt.Sprintf("unknown work %T", work))
}

func (d *Driver) readPolicies(ctx context.Context, topics []string) error {
	configs, skipped, err := znode.TopicConfigs(ctx, d.Store, topics)
	if err != nil {
		return err
	}
	d.skip(skipped...)
	for _, topic := range topics {
		// An unreadable config may be one that forbids what the broker's default allows.
		overrides, read := configs[topic]
		policy := machine.Policy{MinISR: 1}
		if read || len(skipped) == 0 {
			policy = machine.Policy{Unclean: d.UncleanAllowed(overrides), MinISR: ownMinISR(overrides)}
		}
		d.Machine.PolicyRead(topic, policy)
	}
	return nil
}

// ownMinISR returns 0 for a topic without the setting, and for an unusable value the one that promises least.
func ownMinISR(overrides map[string]string) int {
	text, set := overrides["min.insync.replicas"]
	if !set {
		return 0
	}
	minISR, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return 1
	}
	return max(int(minISR), 1)
}

func (d *Driver) writeStates(ctx context.Context, writes machine.WriteStates) error {
	missing, err := d.missingParents(ctx, writes)
	if err != nil {
		return err
	}
	var parents []change
	states := make([]change, len(writes))
	for i, w := range writes {
		path, data := znode.StatePath(w.Partition), w.State.Encode()
		if !w.Create {
			states[i] = change{store.Set(path, data, w.State.Version-1)}
			continue
		}
		if grandparent := znode.PartitionsPath(w.Partition.Topic); missing[grandparent] {
			delete(missing, grandparent)
			parents = append(parents, change{store.Create(grandparent, nil, store.Persistent)})
		}
		if parent := znode.PartitionPath(w.Partition); missing[parent] {
			states[i] = change{store.Create(parent, nil, store.Persistent)}
		}
		states[i] = append(states[i], store.Create(path, data, store.Persistent))
	}
	refusals, err := d.write(ctx, parents, states)
	if err != nil {
		return err
	}
	for i, w := range writes {
		d.Machine.StateWritten(w, refusals[i])
	}
	return nil
}

// missingParents returns the paths that must be created above the new state nodes.
func (d *Driver) missingParents(ctx context.Context, writes machine.WriteStates) (map[string]bool, error) {
	missing := map[string]bool{}
	lookUp := func(paths []string) error {
		for i, node := range d.Store.GetEach(ctx, paths) {
			missing[paths[i]] = errors.Is(node.Err, store.ErrNoNode)
			if node.Err != nil && !missing[paths[i]] {
				return fmt.Errorf("read %s: %w", paths[i], node.Err)
			}
		}
		return nil
	}
	var created []kafka.Partition
	var grandparents, parents []string
	for _, w := range writes {
		if w.Create {
			created = append(created, w.Partition)
			grandparents = append(grandparents, znode.PartitionsPath(w.Partition.Topic))
		}
	}
	if err := lookUp(slices.Compact(grandparents)); err != nil {
		return nil, err
	}
	for _, p := range created {
		if missing[znode.PartitionsPath(p.Topic)] {
			missing[znode.PartitionPath(p)] = true
		} else {
			parents = append(parents, znode.PartitionPath(p))
		}
	}
	return missing, lookUp(parents)
}

func (d *Driver) writeTopics(ctx context.Context, topics machine.WriteTopics) error {
	nodes := make([]change, len(topics))
	for i, topic := range topics {
		nodes[i] = change{store.Set(znode.TopicPath(topic.Name), topic.Encode(), topic.Version)}
	}
	refusals, err := d.write(ctx, nodes)
	if err != nil {
		return err
	}
	for i, topic := range topics {
		d.Machine.TopicWritten(topic, refusals[i])
	}
	return nil
}

// removeTopics deletes each topic's subtree from the leaves up. The topic's node, its config and
// its mark go last and together, so that a later controller finishes an interrupted removal.
func (d *Driver) removeTopics(ctx context.Context, topics machine.RemoveTopics) error {
	var levels [][]change // By depth below the topic's node.
	roots := make([]change, len(topics))
	for i, topic := range topics {
		for _, root := range []string{znode.TopicPath(topic), znode.TopicEntity(topic).Path(), znode.DeletionPath(topic)} {
			entries, err := store.ReadTree(ctx, d.Store, root)
			if err != nil {
				return fmt.Errorf("read %s: %w", root, err)
			}
			for _, entry := range entries {
				deletion, depth := store.Delete(entry.Path, store.AnyVersion), strings.Count(entry.Path[len(root):], "/")
				if depth == 0 {
					roots[i] = append(roots[i], deletion)
					continue
				}
				if len(levels) < depth {
					levels = append(levels, nil)
				}
				levels[depth-1] = append(levels[depth-1], change{deletion})
			}
		}
	}
	slices.Reverse(levels)
	refusals, err := d.write(ctx, append(levels, roots)...)
	if err != nil {
		return err
	}
	for i, topic := range topics {
		d.Machine.TopicRemoved(topic, refusals[i])
	}
	return nil
}
