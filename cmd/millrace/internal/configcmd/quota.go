package configcmd

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/settings"
)

// defaultEntity stands for every user, client id or address that has no quota of its own.
const defaultEntity = "<default>"

// quotaEntity is whom a quota is for: a user, a client id, both, or an address. The other parts are empty.
type quotaEntity struct {
	User   string `json:"user,omitempty"`
	Client string `json:"client,omitempty"`
	IP     string `json:"ip,omitempty"`
}

type entityPart struct {
	kind string
	name *string
}

func (e *quotaEntity) parts() []entityPart {
	return []entityPart{{"user", &e.User}, {"client-id", &e.Client}, {"ip", &e.IP}}
}

func (e quotaEntity) String() string {
	var words []string
	for _, part := range e.parts() {
		if *part.name != "" {
			words = append(words, part.kind+" "+*part.name)
		}
	}
	return strings.Join(words, " with ")
}

// within says whether e has every part that filter has.
func (e quotaEntity) within(filter quotaEntity) bool {
	return cmp.Or(filter.User, e.User) == e.User && cmp.Or(filter.Client, e.Client) == e.Client && cmp.Or(filter.IP, e.IP) == e.IP
}

// keys returns the quotas that e can have.
func (e quotaEntity) keys() []string {
	if e.IP != "" {
		return []string{"connection_creation_rate"}
	}
	return []string{"consumer_byte_rate", "controller_mutation_rate", "producer_byte_rate", "request_percentage"}
}

// quota is one limit.
type quota struct {
	quotaEntity
	Key   string  `json:"key"`
	Value float64 `json:"value"`
}

// listQuotas returns, in order, the quotas of the entities that have every part of filter.
func listQuotas(ctx context.Context, c *client.Client, filter quotaEntity) ([]quota, error) {
	described, err := c.Admin.DescribeClientQuotas(ctx, false, nil)
	if err != nil {
		return nil, fmt.Errorf("describe quotas: %w", client.Refusal(err, ""))
	}
	var quotas []quota
	for _, entry := range described {
		if e := entityOf(entry.Entity); e.within(filter) {
			for _, value := range entry.Values {
				quotas = append(quotas, quota{e, value.Key, value.Value})
			}
		}
	}
	slices.SortFunc(quotas, func(a, b quota) int {
		return slices.Compare([]string{a.IP, a.User, a.Client, a.Key}, []string{b.IP, b.User, b.Client, b.Key})
	})
	return quotas, nil
}

func entityOf(components kadm.ClientQuotaEntity) (e quotaEntity) {
	for _, component := range components {
		for _, part := range e.parts() {
			if part.kind == component.Type {
				*part.name = *cmp.Or(component.Name, new(defaultEntity))
			}
		}
	}
	return e
}

// alterQuotas sets or removes quotas of one entity, all or none.
func alterQuotas(ctx context.Context, c *client.Client, e quotaEntity, changes []kadm.AlterClientQuotaOp) error {
	entry := kadm.AlterClientQuotaEntry{Ops: changes}
	for _, part := range e.parts() {
		switch *part.name {
		case "":
		case defaultEntity:
			entry.Entity = append(entry.Entity, kadm.ClientQuotaEntityComponent{Type: part.kind})
		default:
			entry.Entity = append(entry.Entity, kadm.ClientQuotaEntityComponent{Type: part.kind, Name: part.name})
		}
	}
	results, err := c.Admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{entry})
	for _, result := range results {
		err = cmp.Or(err, client.Refusal(result.Err, result.ErrMessage))
	}
	if err != nil {
		return fmt.Errorf("change the quotas of %s: %w", e, err)
	}
	return nil
}

func quotaChanges(entity quotaEntity, edits []settings.Edit) (changes []kadm.AlterClientQuotaOp, err error) {
	for _, e := range edits {
		if !slices.Contains(entity.keys(), e.Key) {
			return nil, cli.Usagef("%q is not a quota of %s; use %s", e.Key, entity, strings.Join(entity.keys(), ", "))
		}
		change := kadm.AlterClientQuotaOp{Key: e.Key, Remove: e.Op == kmsg.IncrementalAlterConfigOpDelete}
		if !change.Remove {
			change.Value, err = strconv.ParseFloat(strings.TrimSpace(e.Value), 64)
			if err != nil || math.IsNaN(change.Value) || math.IsInf(change.Value, 0) {
				return nil, cli.Usagef("%s: %q is not a number", e.Key, e.Value)
			}
		}
		changes = append(changes, change)
	}
	return changes, nil
}
