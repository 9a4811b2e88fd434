package api

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) describeConfigs(c *call, req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	type question struct {
		configResource
		keys string
	}
	asked := withoutRepeatsBy(req.Resources, func(r kmsg.DescribeConfigsRequestResource) question {
		return question{configResource{r.ResourceType, r.ResourceName}, strings.Join(r.ConfigNames, ",")}
	})
	refusals := make([]error, len(asked))
	var topics []string
	for i, r := range asked {
		refusals[i] = s.admitResource(c, kmsg.ACLOperationDescribeConfigs, configResource{r.ResourceType, r.ResourceName})
		if refusals[i] == nil && r.ResourceType == kmsg.ConfigResourceTypeTopic {
			if refusals[i] = s.Admin.CheckTopic(r.ResourceName); refusals[i] == nil {
				topics = append(topics, r.ResourceName)
			}
		}
	}
	settingsOf := s.Admin.TopicSettings(c.ctx, withoutRepeats(topics))

	resp := kmsg.NewPtrDescribeConfigsResponse()
	described := map[configResource][]config.Entry{}
	for i, r := range asked {
		resource, err := configResource{r.ResourceType, r.ResourceName}, refusals[i]
		if err == nil && described[resource] == nil {
			described[resource], err = s.entriesOf(c, resource, settingsOf)
		}
		out := kmsg.DescribeConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		}
		for _, entry := range described[resource] {
			if len(r.ConfigNames) == 0 || slices.Contains(r.ConfigNames, entry.Name) {
				out.Configs = append(out.Configs, describedConfig(req, entry))
			}
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

func (s *Server) entriesOf(c *call, r configResource, settingsOf func(topic string) (*config.Topic, error)) ([]config.Entry, error) {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		topic, err := settingsOf(r.name)
		if err != nil {
			return nil, err
		}
		return topic.Describe(), nil
	case r.kind == kmsg.ConfigResourceTypeBrokerLogger:
		return []config.Entry{{
			Name: rootLogger, Value: new(s.Settings.LogLevel.Name(c.ctx)), Source: int8(kmsg.ConfigSourceDynamicBrokerLoggerConfig),
		}}, nil
	case r.level() == config.ClusterLevel:
		return s.Config().DescribeCluster(), nil
	}
	return s.Config().Describe(), nil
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
