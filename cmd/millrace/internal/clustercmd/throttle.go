package clustercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clustercmd/placement"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/settings"
)

const (
	leaderRate       = "leader.replication.throttled.rate"
	followerRate     = "follower.replication.throttled.rate"
	leaderReplicas   = "leader.replication.throttled.replicas"
	followerReplicas = "follower.replication.throttled.replicas"

	unlimited = 1 << 40 // bytes a second
)

// throttles are the settings that were added for the moves, and must be removed after them.
type throttles struct {
	Rate    int64                          `json:"bytesPerSecond"`
	Earlier []int64                        `json:"earlierBytesPerSecond,omitempty"` // which a broker that missed a change still has
	Brokers map[int32][]string             `json:"brokers"`                         // the keys that were set to Rate
	Topics  map[string]map[string][]string `json:"topics"`                          // by key, the partition:broker entries that were added
}

// throttleSettings is what brokers and topics have set for themselves.
type throttleSettings map[settings.Resource][]settings.Setting

// read leaves out the brokers that are down and the topics that are gone.
func (t *throttles) read(ctx context.Context, c *client.Client, view client.View) (throttleSettings, error) {
	var resources []settings.Resource
	for _, p := range view.Partitions {
		if t.Topics[p.Topic] != nil {
			resources = append(resources, settings.Topic(p.Topic))
		}
	}
	for id := range t.Brokers {
		if view.IsUp(id) {
			resources = append(resources, settings.Broker(id))
		}
	}
	return settings.Describe(ctx, c, slices.Compact(resources), leaderRate, followerRate, leaderReplicas, followerReplicas)
}

// rate returns a broker's own rate.
func (now throttleSettings) rate(id int32, key string) (value *string, isSet bool) {
	return now.find(settings.Broker(id), key, settings.FromBroker)
}

func (now throttleSettings) entries(topic, key string) []string {
	if value, _ := now.find(settings.Topic(topic), key, settings.FromTopic); value != nil {
		return strings.Fields(strings.ReplaceAll(*value, ",", " "))
	}
	return nil
}

func (now throttleSettings) find(r settings.Resource, key string, source settings.Source) (value *string, isSet bool) {
	for _, s := range now[r] {
		if s.Key == key && s.Source == source {
			return s.Value, true
		}
	}
	return nil, false
}

// addNeeded fills in every throttle that the moves need. Any old replica may come to lead while the new ones copy.
func (t *throttles) addNeeded(view client.View, moves []placement.Move) {
	t.Brokers, t.Topics = map[int32][]string{}, map[string]map[string][]string{}
	for _, m := range moves {
		if len(m.Added()) == 0 {
			continue
		}
		if t.Topics[m.Topic] == nil {
			t.Topics[m.Topic] = map[string][]string{}
		}
		for key, brokers := range map[string][]int32{leaderReplicas: m.From, followerReplicas: m.Added()} {
			for _, id := range brokers {
				t.Topics[m.Topic][key] = append(t.Topics[m.Topic][key], fmt.Sprint(m.Index, ":", id))
				if view.IsUp(id) {
					t.Brokers[id] = []string{leaderRate, followerRate}
				}
			}
		}
	}
}

// choose fills in the throttles that the moves need and that are not set yet.
func (t *throttles) choose(
	ctx context.Context, c *client.Client, view client.View, moves []placement.Move, rate int64,
) (foreign []int32, err error) {
	t.Rate = rate
	t.addNeeded(view, moves)
	now, err := t.read(ctx, c, view)
	for id, keys := range t.Brokers {
		t.Brokers[id] = slices.DeleteFunc(keys, func(key string) bool {
			_, isSet := now.rate(id, key)
			return isSet
		})
		if len(t.Brokers[id]) < len(keys) {
			foreign = append(foreign, id)
		}
		if len(t.Brokers[id]) == 0 {
			delete(t.Brokers, id)
		}
	}
	for topic, lists := range t.Topics {
		for key, entries := range lists {
			there := now.entries(topic, key)
			lists[key] = placement.Without(entries, there)
			if len(lists[key]) == 0 || slices.Contains(there, "*") {
				delete(lists, key)
			}
		}
	}
	slices.Sort(foreign)
	return foreign, err
}

func (t *throttles) set(ctx context.Context, c *client.Client) error {
	edits := t.rateEdits()
	for topic, lists := range t.Topics {
		r := settings.Topic(topic)
		for key, entries := range lists {
			edits[r] = append(edits[r], settings.Edit{Op: kmsg.IncrementalAlterConfigOpAppend, Key: key, Value: strings.Join(entries, ",")})
		}
	}
	return settings.Alter(ctx, c, edits)
}

func (t *throttles) rateEdits() map[settings.Resource][]settings.Edit {
	edits := map[settings.Resource][]settings.Edit{}
	for id, keys := range t.Brokers {
		r := settings.Broker(id)
		for _, key := range keys {
			edits[r] = append(edits[r], settings.Edit{Op: kmsg.IncrementalAlterConfigOpSet, Key: key, Value: strconv.FormatInt(t.Rate, 10)})
		}
	}
	return edits
}

// setRate changes the rates that the journal lists. A rate of 0 means no limit.
func (j *journal) setRate(ctx context.Context, c *client.Client, rate int64) error {
	if len(j.Throttles.Brokers) == 0 {
		return errors.New("no journal lists a rate for these moves; change a broker's own with 'millrace config set'")
	}
	view, err := c.View(ctx)
	if err != nil {
		return err
	}
	j.Throttles.Earlier = append(j.Throttles.Earlier, j.Throttles.Rate)
	j.Throttles.Rate = cmp.Or(rate, unlimited)
	if err := j.update(); err != nil {
		return err
	}
	edits := j.Throttles.rateEdits()
	for id := range j.Throttles.Brokers {
		if !view.IsUp(id) { // only a broker itself can change its settings
			delete(edits, settings.Broker(id))
		}
	}
	return settings.Alter(ctx, c, edits)
}

// hasSet says whether value is a rate that was set for the moves.
func (t *throttles) hasSet(value string) bool {
	rate, err := strconv.ParseInt(value, 10, 64)
	return err == nil && (rate == t.Rate || slices.Contains(t.Earlier, rate))
}

func (t *throttles) remove(ctx context.Context, c *client.Client) (foreign []int32, err error) {
	view, err := c.View(ctx)
	if err != nil {
		return nil, err
	}
	now, err := t.read(ctx, c, view)
	if err != nil {
		return nil, err
	}
	edits := t.listRemovals(now)
	var down []int32
	for id, keys := range t.Brokers {
		if !view.IsUp(id) {
			down = append(down, id)
		}
		r := settings.Broker(id)
		for _, key := range keys {
			if value, _ := now.rate(id, key); value != nil && !t.hasSet(*value) {
				foreign = append(foreign, id)
			} else if view.IsUp(id) {
				edits[r] = append(edits[r], settings.Edit{Op: kmsg.IncrementalAlterConfigOpDelete, Key: key})
			}
		}
	}
	slices.Sort(foreign)
	slices.Sort(down)
	err = settings.Alter(ctx, c, edits)
	if err == nil && len(down) > 0 {
		err = fmt.Errorf("a broker that is down keeps its rate (%s); if it is gone for good, delete the journal", cli.IDs(down))
	}
	return slices.Compact(foreign), err
}

// listRemovals takes our entries out of the topics' lists, and unsets a list that has no others.
func (t *throttles) listRemovals(now throttleSettings) map[settings.Resource][]settings.Edit {
	edits := map[settings.Resource][]settings.Edit{}
	for topic, lists := range t.Topics {
		r := settings.Topic(topic)
		if _, exists := now[r]; !exists {
			continue
		}
		for key, ours := range lists {
			edit := settings.Edit{Op: kmsg.IncrementalAlterConfigOpDelete, Key: key}
			if len(placement.Without(now.entries(topic, key), ours)) > 0 {
				edit.Op, edit.Value = kmsg.IncrementalAlterConfigOpSubtract, strings.Join(ours, ",")
			}
			edits[r] = append(edits[r], edit)
		}
	}
	return edits
}

// minRate catches a number that was meant as megabytes.
const minRate = 1000

// rate is a flag for bytes a second, or 0 for no limit.
type rate int64

func (*rate) Type() string { return "bytes" }

func (r *rate) String() string {
	if *r == 0 {
		return ""
	}
	return cli.Bytes(int64(*r))
}

func (r *rate) Set(text string) error {
	if strings.EqualFold(text, "none") {
		*r = 0
		return nil
	}
	bytes, err := humanize.ParseBytes(strings.TrimSuffix(text, "/s"))
	if err != nil || bytes < minRate || bytes > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("want a size of 1kB or more, like 50MB or 1GiB, or none")
	}
	*r = rate(bytes)
	return nil
}
