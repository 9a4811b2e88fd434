package api

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/quota"
)

const userEntity, clientEntity, ipEntity = "user", "client-id", "ip"

var entityTypes = []string{userEntity, clientEntity, ipEntity}

// partOf returns nil for a type that Kafka does not have.
func partOf(e *quota.Entity, entityType string) *quota.Name {
	switch entityType {
	case userEntity:
		return &e.User
	case clientEntity:
		return &e.Client
	case ipEntity:
		return &e.IP
	default:
		return nil
	}
}

func (s *Server) describeClientQuotas(c *call, req *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	var entries []quota.Entry
	wanted, err := quotaFilter(req)
	if err == nil {
		entries, err = s.Quotas.Describe(c.ctx, wanted)
	}
	if err != nil {
		return &kmsg.DescribeClientQuotasResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)}
	}
	resp := &kmsg.DescribeClientQuotasResponse{Entries: make([]kmsg.DescribeClientQuotasResponseEntry, len(entries))}
	for i, entry := range entries {
		out := &resp.Entries[i]
		for _, entityType := range entityTypes {
			if name := partOf(&entry.Entity, entityType); name.Text != "" {
				out.Entity = append(out.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &name.Text})
			} else if name.Present {
				out.Entity = append(out.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
			}
		}
		for _, kind := range slices.Sorted(maps.Keys(entry.Quotas)) {
			out.Values = append(out.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: kind.String(), Value: entry.Quotas[kind]})
		}
	}
	return resp
}

func quotaFilter(req *kmsg.DescribeClientQuotasRequest) (wanted func(quota.Entity) bool, err error) {
	tests := map[string]func(quota.Name) bool{}
	for _, component := range req.Components {
		switch entityType := component.EntityType; {
		case entityType == "":
			return nil, errcode.New(kerr.InvalidRequest, "the filter has an empty entity type")
		case !slices.Contains(entityTypes, entityType):
			return nil, errcode.New(kerr.UnsupportedVersion, "the entity types are %q, not %q", entityTypes, entityType)
		case tests[entityType] != nil:
			return nil, errcode.New(kerr.InvalidRequest, "the filter has the entity type %s more than once", entityType)
		}
		if tests[component.EntityType], err = nameTest(component); err != nil {
			return nil, err
		}
	}
	if tests[ipEntity] != nil && len(tests) > 1 {
		return nil, errcode.New(kerr.InvalidRequest, "a filter cannot combine an address with a user or a client id")
	}
	return func(e quota.Entity) bool {
		return !slices.ContainsFunc(entityTypes, func(entityType string) bool {
			name, test := *partOf(&e, entityType), tests[entityType]
			if test == nil {
				return req.Strict && name.Present
			}
			return !name.Present || !test(name)
		})
	}, nil
}

func nameTest(component kmsg.DescribeClientQuotasRequestComponent) (func(quota.Name) bool, error) {
	switch match := component.MatchType; {
	case match == kmsg.QuotasMatchTypeExact && component.Match != nil:
		return func(n quota.Name) bool { return n.Text != "" && n.Text == *component.Match }, nil
	case match == kmsg.QuotasMatchTypeDefault:
		return func(n quota.Name) bool { return n.Text == "" }, nil
	case match == kmsg.QuotasMatchTypeAny:
		return func(quota.Name) bool { return true }, nil
	default:
		return nil, errcode.New(kerr.InvalidRequest, "a filter matches a given name (0), the default (1) or any (2); this has type %d and no name", match)
	}
}

func (s *Server) alterClientQuotas(c *call, req *kmsg.AlterClientQuotasRequest) *kmsg.AlterClientQuotasResponse {
	resp := kmsg.NewPtrAlterClientQuotasResponse()
	denial := c.authorizeCluster(kmsg.ACLOperationAlterConfigs)
	for _, entry := range req.Entries {
		err := denial
		if err == nil {
			err = s.alterQuotasOf(c, entry, req.ValidateOnly)
		}
		out := kmsg.AlterClientQuotasResponseEntry{ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)}
		for _, part := range entry.Entity {
			out.Entity = append(out.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		resp.Entries = append(resp.Entries, out)
	}
	return resp
}

func (s *Server) alterQuotasOf(c *call, entry kmsg.AlterClientQuotasRequestEntry, validateOnly bool) error {
	var entity quota.Entity
	for _, part := range entry.Entity {
		name := partOf(&entity, part.Type)
		switch {
		case name == nil:
			return errcode.New(kerr.InvalidRequest, "the entity types are %q, not %q", entityTypes, part.Type)
		case name.Present:
			return errcode.New(kerr.InvalidRequest, "the entity has the type %s more than once", part.Type)
		case part.Name != nil && *part.Name == "":
			return errcode.New(kerr.InvalidRequest, "the %s is empty; null stands for the default", part.Type)
		}
		*name = quota.Name{Present: true, Text: textOf(part.Name)}
	}
	changes := make([]quota.Change, len(entry.Ops))
	for i, op := range entry.Ops {
		changes[i] = quota.Change{Key: op.Key, Value: op.Value, Remove: op.Remove}
	}
	return s.Quotas.Alter(c.ctx, entity, changes, validateOnly)
}
