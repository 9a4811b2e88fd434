package admin

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/assign"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// UseDefault leaves a count of partitions or replicas to the broker's settings.
const UseDefault = -1

// maxTopicsPerRequest bounds a response, which lists every setting of each new topic.
const maxTopicsPerRequest = 10_000

// NewTopic is a topic to create, and the outcome.
type NewTopic struct {
	Name               string
	Partitions, Factor int
	// Replicas places each partition, in place of the two counts. If empty, it is filled in.
	Replicas [][]int32
	Config   map[string]string

	// Err set beforehand makes CreateTopics pass over the topic.
	Err      error
	ID       kafka.TopicID
	Settings *config.Topic

	withdraw func() // takes back the promise of its partitions
}

// Charge counts the partitions of a topic that is about to change against a quota. An error keeps it as it is.
type Charge func(partitions int) error

// CreateTopics writes the topics that are in order, or only judges them. It
// does not wait for the controller.
func (a *Admin) CreateTopics(ctx context.Context, topics []NewTopic, validateOnly bool, charge Charge) {
	a.awaitStartingBrokers(ctx, topics)
	a.work(ctx, func(ctx context.Context) {
		planner := planner{admin: a, brokers: a.liveBrokers(), quota: a.newQuota(), dots: dotSpellings(), cases: caseSpellings()}
		planner.absent = sync.OnceValue(func() []int32 { return absentBrokers(a.opts.Metadata, planner.brokers) })
		var accepted []*NewTopic
		var nodes []znode.NewTopic
		for i := range topics {
			t := &topics[i]
			if t.Err == nil {
				t.Err = explain(planner.plan(t))
			}
			if t.Err != nil || validateOnly {
				continue
			}
			if t.Err = charge(len(t.Replicas)); t.Err == nil {
				t.withdraw, t.Err = planner.quota.promise(t.Name, len(t.Replicas), len(t.Replicas))
			}
			if t.Err == nil {
				accepted = append(accepted, t)
				nodes = append(nodes, znode.NewTopic{Name: t.Name, Replicas: t.Replicas, Config: t.Config})
			}
		}
		for i, creation := range znode.CreateTopics(ctx, a.opts.Store, nodes) {
			t := accepted[i]
			if t.ID, t.Err = creation.ID, explain(creation.Err); t.Err == nil {
				a.opts.Logger.Info("created a topic", "topic", t.Name, "partitions", len(t.Replicas), "replicas", len(t.Replicas[0]))
			} else {
				t.withdraw()
			}
		}
	})
}

// planner judges and places the topics of one request.
type planner struct {
	admin    *Admin
	brokers  []assign.Broker
	absent   func() []int32
	quota    *quota
	accepted int

	dots, cases spellings
}

func (p *planner) plan(t *NewTopic) (err error) {
	cfg := p.admin.config()
	switch {
	case t.Name == kafka.KRaftTopic:
		return errcode.New(kerr.InvalidRequest, "the name %s is reserved", t.Name)
	case p.admin.opts.Metadata.Topic(t.Name) != nil:
		return errcode.New(kerr.TopicAlreadyExists, "Topic '%s' already exists.", t.Name)
	case p.accepted == maxTopicsPerRequest:
		return errcode.New(kerr.PolicyViolation, "one request creates at most %d topics", maxTopicsPerRequest)
	}
	if metadata.IsInternal(t.Name) {
		if err := completeInternal(t, cfg, len(p.brokers)); err != nil {
			return err
		}
	}
	usual := config.DefaultReplicationFactor.Of(cfg)
	tooFewLive := t.fitsCluster(cfg) && len(p.brokers) < usual
	if tooFewLive {
		t.Factor = max(len(p.brokers), 1)
	}
	if err := p.checkLayout(t, cfg); err != nil {
		return err
	}
	if err := kafka.CheckTopic(t.Name); err != nil {
		return err
	}
	if t.Settings, err = cfg.Topic(t.Config); err != nil {
		return errcode.New(kerr.InvalidConfig, "%v", err)
	}
	if err := p.claimSpelling(t.Name); err != nil {
		return err
	}
	if len(t.Replicas) == 0 {
		t.Replicas, err = assign.Replicas(p.brokers, t.Partitions, t.Factor, nil)
	}
	if tooFewLive {
		fillWithAbsent(t.Replicas, usual, p.absent())
	}
	p.quota.take(len(t.Replicas))
	p.accepted++
	return err
}

func (p *planner) checkLayout(t *NewTopic, cfg *config.Broker) error {
	if len(t.Replicas) > 0 {
		if err := checkReplicas(t.Replicas, len(t.Replicas[0])); err != nil {
			return err
		}
		return p.quota.check(len(t.Replicas))
	}
	if t.Partitions == UseDefault {
		t.Partitions = config.NumPartitions.Of(cfg)
	}
	if t.Factor == UseDefault {
		t.Factor = config.DefaultReplicationFactor.Of(cfg)
	}
	if err := p.quota.check(t.Partitions); err != nil {
		return err
	}
	_, err := assign.Replicas(p.brokers, min(t.Partitions, 1), t.Factor, nil) // placing them all can wait
	return err
}

func (p *planner) claimSpelling(name string) error {
	opts := &p.admin.opts
	if strings.ContainsAny(name, "._") {
		if err := p.dots.claim(name, opts.Metadata); err != nil {
			return err
		}
	}
	if opts.DiskIgnoresCase {
		return p.cases.claim(name, opts.Metadata)
	}
	return nil
}

// checkReplicas judges replica lists that a client chose, which must all be factor long.
func checkReplicas(partitions [][]int32, factor int) error {
	for _, replicas := range partitions {
		if err := znode.CheckReplicas(replicas); err != nil {
			return errcode.New(kerr.InvalidReplicaAssignment, "%v", err)
		}
		if len(replicas) != factor {
			return errcode.New(kerr.InvalidReplicaAssignment,
				"every partition needs the same number of replicas, but one has %d and another %d", factor, len(replicas))
		}
	}
	return nil
}

// AutoCreate creates topics on their first use, with the broker's defaults. For
// each it returns what the client is told, which at best is to ask again.
func (a *Admin) AutoCreate(ctx context.Context, names []string, charge Charge) []error {
	topics := make([]NewTopic, len(names))
	for i, name := range names {
		topics[i] = NewTopic{Name: name, Partitions: UseDefault, Factor: UseDefault}
		if _, busy := a.autoCreating.LoadOrStore(name, struct{}{}); busy {
			topics[i].Err = kerr.LeaderNotAvailable
		} else {
			defer a.autoCreating.Delete(name)
		}
	}
	a.CreateTopics(ctx, topics, false, charge)
	errs := make([]error, len(names))
	for i, t := range topics {
		errs[i] = t.Err
		switch {
		case t.Err == nil, errors.Is(t.Err, kerr.TopicAlreadyExists), errors.Is(t.Err, kerr.NotController),
			errors.Is(t.Err, context.DeadlineExceeded):
			errs[i] = kerr.LeaderNotAvailable
		case metadata.IsInternal(t.Name) && !errors.Is(t.Err, kerr.LeaderNotAvailable):
			a.peerLog.Warn("cannot create an internal topic", "topic", t.Name, "error", t.Err)
		}
	}
	return errs
}
