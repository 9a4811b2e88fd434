package settings

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// Default stands for every user, client id or address that has no quota of its own.
const Default = "<default>"

// Entity is whom a quota is for: a user, a client id, both, or an address. The other parts are empty.
type Entity struct {
	User   string `json:"user,omitempty"`
	Client string `json:"client,omitempty"`
	IP     string `json:"ip,omitempty"`
}

type entityPart struct {
	kind string
	name *string
}

func (e *Entity) parts() []entityPart {
	return []entityPart{{"user", &e.User}, {"client-id", &e.Client}, {"ip", &e.IP}}
}

func (e Entity) String() string {
	var words []string
	for _, part := range e.parts() {
		if *part.name != "" {
			words = append(words, part.kind+" "+*part.name)
		}
	}
	return strings.Join(words, " with ")
}

// within says whether e has every part that filter has.
func (e Entity) within(filter Entity) bool {
	return cmp.Or(filter.User, e.User) == e.User && cmp.Or(filter.Client, e.Client) == e.Client && cmp.Or(filter.IP, e.IP) == e.IP
}

// Keys returns the quotas that e can have.
func (e Entity) Keys() []string {
	if e.IP != "" {
		return []string{"connection_creation_rate"}
	}
	return []string{"consumer_byte_rate", "controller_mutation_rate", "producer_byte_rate", "request_percentage"}
}

// Quota is one limit.
type Quota struct {
	Entity
	Key   string  `json:"key"`
	Value float64 `json:"value"`
}

// Quotas returns, in order, the quotas of the entities that have every part of filter.
func Quotas(ctx context.Context, c *client.Client, filter Entity) ([]Quota, error) {
	described, err := c.Admin.DescribeClientQuotas(ctx, false, nil)
	if err != nil {
		return nil, fmt.Errorf("describe quotas: %w", client.Refusal(err, ""))
	}
	var quotas []Quota
	for _, entry := range described {
		if e := entityOf(entry.Entity); e.within(filter) {
			for _, value := range entry.Values {
				quotas = append(quotas, Quota{e, value.Key, value.Value})
			}
		}
	}
	slices.SortFunc(quotas, func(a, b Quota) int {
		return slices.Compare([]string{a.IP, a.User, a.Client, a.Key}, []string{b.IP, b.User, b.Client, b.Key})
	})
	return quotas, nil
}

func entityOf(components kadm.ClientQuotaEntity) (e Entity) {
	for _, component := range components {
		for _, part := range e.parts() {
			if part.kind == component.Type {
				*part.name = *cmp.Or(component.Name, new(Default))
			}
		}
	}
	return e
}

// AlterQuotas sets or removes quotas of one entity, all or none.
func AlterQuotas(ctx context.Context, c *client.Client, e Entity, changes []kadm.AlterClientQuotaOp) error {
	entry := kadm.AlterClientQuotaEntry{Ops: changes}
	for _, part := range e.parts() {
		switch *part.name {
		case "":
		case Default:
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
