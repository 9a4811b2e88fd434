package clustercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clustercmd/placement"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/settings"
	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/kafka"
)

func newHealth(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Show the brokers, and the partitions, logs and disks that are in trouble",
		Long: `Show the brokers, the partitions that are in trouble, and the faults of logs and disks, each with the next step.

The exit status is 1 if a partition is offline, under min.insync.replicas or under-replicated, if there is no controller,
if a broker does not answer or reports a fault, or if a voter does not vote. A new replica that a move is still copying is no fault.
Of its faults, Apache Kafka reports only failed directories.`,
		Example: `  millrace cluster health
  until millrace cluster health > /dev/null; do sleep 5; done   # between the restarts of two brokers`,
		Args: cobra.NoArgs,
	}
	out := cli.NewOutput(cmd)
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, _ []string) error {
		h, err := readHealth(ctx, c)
		if err != nil {
			return err
		}
		if err := out.Print(h, func(w io.Writer) error { return printHealth(w, h) }); err != nil || h.Healthy {
			return err
		}
		return errors.Join(errors.New("the cluster is not healthy"), c.Unreachable())
	})
	return cmd
}

func printHealth(w io.Writer, h clusterHealth) error {
	fmt.Fprintf(w, "Cluster %s, controller %s\n\n", h.Cluster, cli.Broker(h.Controller))
	if q := h.Quorum; q != nil {
		fmt.Fprintf(w, "Quorum: %d of %d voters vote, leader %s\n\n", q.Voting, q.Voters, cli.Broker(q.Leader))
	}
	err := errors.Join(
		section(w, h.Brokers, []string{"BROKER", "STATE", "RACK", "REPLICAS", "LEADERS", "ADDRESS"}, func(b brokerHealth) []any {
			return []any{b.ID, b.State, b.Rack, b.Replicas, b.Leaders, b.Address}
		}),
		section(w, h.Problems, partitionHeadings("PROBLEM"), func(p problem) []any { return partitionRow(p.Partition, p.Problem) }))
	h.Print(w)
	fmt.Fprintf(w, "%s: %d offline, %d under min ISR, %d under-replicated, %d being moved, %d not on the preferred leader.\n",
		cli.Count(h.Partitions, "partition", "partitions"), h.Offline, h.UnderMinISR, h.UnderReplicated, h.Moving, h.NotPreferred)
	return err
}

func partitionHeadings(last string) []string {
	return []string{"TOPIC", "PARTITION", "LEADER", "REPLICAS", "ISR", last}
}

func partitionRow(p client.Partition, last string) []any {
	return []any{p.Topic, p.Index, cli.Broker(p.Leader), cli.IDs(p.Replicas), cli.IDs(p.InSync), last}
}

// clusterHealth is the state of a cluster. As in Kafka's metrics, an offline partition counts as that alone, and one that is
// under its minimum is under-replicated too.
type clusterHealth struct {
	Healthy         bool           `json:"healthy"`
	Cluster         string         `json:"clusterId"`
	Controller      int32          `json:"controller"`
	Brokers         []brokerHealth `json:"brokers"`
	Partitions      int            `json:"partitions"`
	Offline         int            `json:"offline"`
	UnderMinISR     int            `json:"underMinIsr"`
	UnderReplicated int            `json:"underReplicated"`
	NotPreferred    int            `json:"notOnPreferredLeader"`
	Moving          int            `json:"moving"`
	Problems        []problem      `json:"problems"`
	// Quorum is the worst that a broker sees of it.
	Quorum *health.Quorum `json:"quorum,omitempty"`
	client.Findings
}

// The states of a broker.
const (
	brokerUp          = "up"
	brokerDown        = "down"        // it has replicas, and is not registered
	brokerUnreachable = "unreachable" // it is registered, and does not answer from here
)

// brokerHealth is the state of a broker, and what it holds.
type brokerHealth struct {
	ID       int32  `json:"broker"`
	State    string `json:"state"`
	Address  string `json:"address,omitempty"`
	Rack     string `json:"rack,omitempty"`
	Replicas int    `json:"replicas"`
	Leaders  int    `json:"leaders"`
}

// problem is a partition, and the worst that is wrong with it.
type problem struct {
	client.Partition
	Problem string `json:"problem"`
}

// readHealth returns the health of the whole cluster.
func readHealth(ctx context.Context, c *client.Client) (clusterHealth, error) {
	view, err := c.View(ctx)
	if err != nil {
		return clusterHealth{}, err
	}
	answers := askBrokers(ctx, c, view)
	unreachable := map[int32]bool{}
	for _, answer := range answers {
		if errors.Is(answer.Err, kerr.ClusterAuthorizationFailed) {
			return clusterHealth{}, fmt.Errorf("ask broker %d for its faults: %w", answer.Broker, answer.Err)
		}
		unreachable[answer.Broker] = answer.Err != nil
	}
	var moving map[kafka.Partition]placement.Move
	if view.IsUp(view.Controller) && !unreachable[view.Controller] {
		if moving, err = listMoves(ctx, c); err != nil {
			return clusterHealth{}, err
		}
	}
	minISR, err := minISRs(ctx, c, view)
	if err != nil {
		return clusterHealth{}, err
	}
	h := assess(view, unreachable, moving, minISR)
	h.addFindings(answers)
	return h, nil
}

// askBrokers waits a third of --timeout, to leave time for later requests.
func askBrokers(ctx context.Context, c *client.Client, view client.View) []client.HealthAnswer {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout()/3)
	defer cancel()
	return c.AskHealth(ctx, view.Brokers.NodeIDs(), func(int32) health.Question { return health.Question{} })
}

func (h *clusterHealth) addFindings(answers []client.HealthAnswer) {
	h.Findings = client.NewFindings()
	for _, b := range h.Brokers {
		if b.State == brokerDown {
			h.AddDown(b.ID)
		}
	}
	var witness int32
	for _, answer := range answers {
		h.Add(answer)
		if seen := answer.Quorum; seen != nil && (h.Quorum == nil || seen.Voting < h.Quorum.Voting) {
			h.Quorum, witness = seen, answer.Broker
		}
	}
	if h.Quorum != nil {
		h.AddQuorum(witness, *h.Quorum)
	}
	h.Healthy = h.Healthy && h.Total() == 0
}

// minISRs returns min.insync.replicas for the topics that lack a replica.
func minISRs(ctx context.Context, c *client.Client, view client.View) (map[settings.Resource]int, error) {
	var lacking []settings.Resource
	for _, p := range view.Partitions {
		if p.Leader >= 0 && len(p.InSync) < len(p.Replicas) {
			lacking = append(lacking, settings.Topic(p.Topic))
		}
	}
	described, err := settings.Describe(ctx, c, slices.Compact(lacking), "min.insync.replicas")
	minISR := map[settings.Resource]int{}
	for topic, found := range described {
		if len(found) > 0 && found[0].Value != nil {
			minISR[topic], _ = strconv.Atoi(*found[0].Value) // the broker has checked it
		}
	}
	return minISR, err
}

func assess(
	view client.View, unreachable map[int32]bool, moving map[kafka.Partition]placement.Move, minISR map[settings.Resource]int,
) clusterHealth {
	h := clusterHealth{
		Cluster: view.ID, Controller: view.Controller, Brokers: brokersOf(view, unreachable),
		Partitions: len(view.Partitions), Moving: len(moving), Problems: []problem{},
	}
	for _, p := range view.Partitions {
		factor := len(p.Replicas)
		if move, ok := moving[p.Partition]; ok { // a new replica that is still copying is no fault
			factor = len(move.From)
		}
		switch {
		case p.Leader < 0:
			h.Offline++
			h.Problems = append(h.Problems, problem{p, "offline"})
		case len(p.InSync) < min(factor, minISR[settings.Topic(p.Topic)]):
			h.UnderMinISR++
			h.UnderReplicated++
			h.Problems = append(h.Problems, problem{p, "under-min-isr"})
		case len(p.InSync) < factor:
			h.UnderReplicated++
			h.Problems = append(h.Problems, problem{p, "under-replicated"})
		}
		if p.Leader >= 0 && !p.HasPreferredLeader() {
			h.NotPreferred++
		}
	}
	allUp := !slices.ContainsFunc(h.Brokers, func(b brokerHealth) bool { return b.State != brokerUp })
	h.Healthy = len(h.Problems) == 0 && view.IsUp(view.Controller) && allUp
	return h
}

func brokersOf(view client.View, unreachable map[int32]bool) []brokerHealth {
	brokers := map[int32]brokerHealth{}
	for _, up := range view.Brokers {
		b := brokerHealth{
			ID: up.NodeID, State: brokerUp,
			Address: net.JoinHostPort(up.Host, strconv.Itoa(int(up.Port))), Rack: *cmp.Or(up.Rack, new("")),
		}
		if unreachable[b.ID] {
			b.State = brokerUnreachable
		}
		brokers[b.ID] = b
	}
	for _, p := range view.Partitions {
		for _, id := range p.Replicas {
			b := cmp.Or(brokers[id], brokerHealth{ID: id, State: brokerDown})
			b.Replicas++
			if id == p.Leader {
				b.Leaders++
			}
			brokers[id] = b
		}
	}
	return slices.SortedFunc(maps.Values(brokers), func(a, b brokerHealth) int { return cmp.Compare(a.ID, b.ID) })
}
