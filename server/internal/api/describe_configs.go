package api

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) describeConfigs(c *call, req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	type question struct {
		resource admin.Resource
		keys     string
	}
	asked := withoutRepeatsBy(req.Resources, func(r kmsg.DescribeConfigsRequestResource) question {
		return question{admin.Resource{Kind: r.ResourceType, Name: r.ResourceName}, strings.Join(r.ConfigNames, ",")}
	})
	refusals := make([]error, len(asked))
	var admitted []admin.Resource
	for i, r := range asked {
		resource := admin.Resource{Kind: r.ResourceType, Name: r.ResourceName}
		refusals[i] = s.admitResource(c, kmsg.ACLOperationDescribeConfigs, resource)
		if refusals[i] == nil {
			admitted = append(admitted, resource)
		}
	}
	described := s.Admin.Describe(c.ctx, withoutRepeats(admitted))

	resp := kmsg.NewPtrDescribeConfigsResponse()
	for i, r := range asked {
		d := described[admin.Resource{Kind: r.ResourceType, Name: r.ResourceName}]
		err := cmp.Or(refusals[i], d.Err)
		out := kmsg.DescribeConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		}
		for _, entry := range d.Entries {
			if len(r.ConfigNames) == 0 || slices.Contains(r.ConfigNames, entry.Name) {
				out.Configs = append(out.Configs, describedConfig(req, entry))
			}
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

func describedConfig(req *kmsg.DescribeConfigsRequest, entry config.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	out := kmsg.DescribeConfigsResponseResourceConfig{
		Name: entry.Name, Value: entry.Value, ReadOnly: entry.ReadOnly, IsSensitive: entry.Sensitive,
		Source: kmsg.ConfigSource(entry.Source), IsDefault: entry.Source == config.SourceDefault, ConfigType: kmsg.ConfigType(entry.Type),
	}
	if req.IncludeDocumentation && entry.Doc != "" {
		out.Documentation = &entry.Doc
	}
	if req.IncludeSynonyms {
		for _, synonym := range entry.Synonyms {
			out.ConfigSynonyms = append(out.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: synonym.Name, Value: synonym.Value, Source: kmsg.ConfigSource(synonym.Source),
			})
		}
	}
	return out
}

// admitResource says why the caller may not do op to a resource on this broker.
func (s *Server) admitResource(c *call, op kmsg.ACLOperation, r admin.Resource) error {
	if r.Kind == kmsg.ConfigResourceTypeTopic {
		return c.authorizeTopic(op, r.Name)
	}
	if err := c.authorizeCluster(op); err != nil {
		return err
	}
	if r.Kind != kmsg.ConfigResourceTypeBroker && r.Kind != kmsg.ConfigResourceTypeBrokerLogger {
		return errcode.New(kerr.InvalidRequest, "resources of type %d have no settings; topics, brokers and broker loggers do", r.Kind)
	}
	if r.Kind == kmsg.ConfigResourceTypeBroker && r.Name == "" {
		return nil
	}
	if id, err := strconv.Atoi(r.Name); err != nil || id != int(s.ID) {
		return errcode.New(kerr.InvalidRequest, "this is broker %d, and the request is for %q", s.ID, r.Name)
	}
	return nil
}
