package logcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/sched"
)

const (
	firstPollDelay = 20 * time.Millisecond
	maxPollDelay   = time.Second
)

// cannotScrub is the fault of a broker that does not know the question.
const cannotScrub health.Kind = "not-checked"

// onlineReport is the outcome of a scrub on every broker that has one of the replicas.
type onlineReport struct {
	Brokers  int   `json:"brokers"`
	Replicas int   `json:"replicas"`
	Bytes    int64 `json:"bytes"`
	// Mended counts the stretches that were replaced from other replicas meanwhile.
	Mended int64 `json:"mended"`
	client.Findings
}

// scrub follows the brokers while they check their logs.
type scrub struct {
	client *client.Client
	topics []string
	// answers has the latest of each broker.
	answers map[int32]client.HealthAnswer
}

func verifyOnline(cmd *cobra.Command, flags *client.Flags, topics []string, out *cli.Output) error {
	c, err := flags.Connect(cmd)
	if err != nil {
		return err
	}
	defer c.Close()
	s := scrub{client: c, topics: topics, answers: map[int32]client.HealthAnswer{}}
	up, down, err := s.findBrokers(cmd.Context())
	if err == nil {
		err = s.await(cmd.Context(), up, cli.NewProgress(cmd))
	}
	if err != nil {
		return c.Explain(err)
	}
	report := s.report(up, down)
	if err := out.Print(report, report.print); err != nil {
		return err
	}
	return report.verdict()
}

// findBrokers returns those that have replicas to check.
func (s *scrub) findBrokers(ctx context.Context) (up, down []int32, err error) {
	ctx, cancel := s.client.WithTimeout(ctx)
	defer cancel()
	view, err := s.client.View(ctx, s.topics...)
	if err != nil {
		return nil, nil, err
	}
	var hosts []int32
	if len(s.topics) == 0 { // also those whose topics this user may not see
		hosts = view.Brokers.NodeIDs()
	}
	for _, p := range view.Partitions {
		hosts = append(hosts, p.Replicas...)
	}
	slices.Sort(hosts)
	for _, id := range slices.Compact(hosts) {
		if view.IsUp(id) {
			up = append(up, id)
		} else {
			down = append(down, id)
		}
	}
	return up, down, nil
}

// await returns once each broker has finished, or cannot. --timeout bounds each question, and not the whole.
func (s *scrub) await(ctx context.Context, brokers []int32, bar *cli.Progress) error {
	defer bar.Clear()
	for delay := firstPollDelay; ; delay = min(2*delay, maxPollDelay) {
		var err error
		if brokers, err = s.poll(ctx, brokers); err != nil || len(brokers) == 0 {
			return err
		}
		var done, total int64
		for _, answer := range s.answers {
			if answer.Scrub != nil {
				done += answer.Scrub.BytesDone
				total += answer.Scrub.Bytes
			}
		}
		bar.Update(done, total)
		if err := sched.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// poll returns the brokers that are still at work.
func (s *scrub) poll(ctx context.Context, brokers []int32) (busy []int32, err error) {
	ctx, cancel := s.client.WithTimeout(ctx)
	defer cancel()
	for _, answer := range s.client.AskHealth(ctx, brokers, s.question) {
		if errors.Is(answer.Err, kerr.ClusterAuthorizationFailed) {
			return nil, fmt.Errorf("a scrub takes the right to alter the cluster: %w", answer.Err)
		}
		s.answers[answer.Broker] = answer
		stalled := answer.Counts[health.Stalled] > 0 // it might never finish
		if answer.Scrub != nil && answer.Scrub.LogsDone < answer.Scrub.Logs && !stalled {
			busy = append(busy, answer.Broker)
		}
	}
	return busy, nil
}

func (s *scrub) question(broker int32) health.Question {
	question := health.Question{Topics: s.topics, Scrub: &health.ScrubTicket{}}
	if progress := s.answers[broker].Scrub; progress != nil {
		question.Scrub = &progress.Ticket
	}
	return question
}

func (s *scrub) report(up, down []int32) onlineReport {
	r := onlineReport{Findings: client.NewFindings()}
	for _, id := range down {
		r.AddDown(id)
	}
	for _, id := range up {
		answer := s.answers[id]
		r.Add(answer)
		if progress := answer.Scrub; progress != nil {
			r.Brokers++
			r.Replicas += progress.LogsDone
			r.Bytes += progress.BytesDone
			r.Mended += progress.Mended
		} else if answer.Err == nil {
			r.Faults = append(r.Faults, client.Finding{Broker: id, Fault: health.Fault{
				Kind: cannotScrub, Cause: "it is Apache Kafka, or an older Millrace, and cannot check its logs while it runs",
				Next: "run `millrace log verify PATH` on its machine, for each of its log.dirs",
			}})
		}
	}
	return r
}

func (r onlineReport) print(w io.Writer) error {
	r.Print(w)
	verdict := "no damage"
	if r.Total() > 0 {
		verdict = cli.Count(r.Total(), "fault", "faults")
	}
	if r.Mended > 0 {
		verdict += "; " + cli.Count(r.Mended, "damaged stretch was", "damaged stretches were") + " mended meanwhile"
	}
	_, err := fmt.Fprintf(w, "Checked %s on %s (%s): %s.\n",
		cli.Count(r.Replicas, "replica", "replicas"), cli.Count(r.Brokers, "broker", "brokers"), cli.Bytes(r.Bytes), verdict)
	return err
}

func (r onlineReport) verdict() error {
	has := func(kinds ...health.Kind) bool {
		return slices.ContainsFunc(r.Faults, func(f client.Finding) bool { return slices.Contains(kinds, f.Kind) })
	}
	switch {
	case has(health.Damaged, health.SetAside):
		return errors.New("damage found")
	case has(cannotScrub):
		return errors.New("not every replica could be checked, as Apache Kafka cannot scrub its logs")
	case has(client.NoAnswer, health.DirOffline, health.Stalled, health.Abandoned, health.Unscrubbed):
		return errors.New("not every replica could be checked")
	case r.Total() > 0:
		return errors.New("faults found")
	default:
		return nil
	}
}
