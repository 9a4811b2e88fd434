package api

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

var errRepeatedResource = errcode.New(kerr.InvalidRequest, "the request names this resource more than once")

func (s *Server) incrementalAlterConfigs(c *call, req *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	resp.Resources = s.alterResources(c, req.Resources, admin.Change{ValidateOnly: req.ValidateOnly})
	return resp
}

// alterResources makes a change with the edits of each resource. Each succeeds or fails as a whole.
func (s *Server) alterResources(c *call, resources []kmsg.IncrementalAlterConfigsRequestResource, change admin.Change,
) (results []kmsg.IncrementalAlterConfigsResponseResource) {
	mentions := map[configResource]int{}
	for _, r := range resources {
		mentions[configResource{r.ResourceType, r.ResourceName}]++
	}
	for _, r := range resources {
		resource, err := configResource{r.ResourceType, r.ResourceName}, errRepeatedResource
		if change.Edits = r.Configs; mentions[resource] == 1 {
			err = s.alterResource(c, resource, change)
		}
		results = append(results, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		})
	}
	return results
}

func (s *Server) alterResource(c *call, r configResource, change admin.Change) (err error) {
	if err := s.admitResource(c, kmsg.ACLOperationAlterConfigs, r); err != nil {
		return err
	}
	if err := change.Check(); err != nil {
		return err
	}
	var entity znode.Entity
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		entity, err = znode.TopicEntity(r.name), s.Admin.AlterTopic(c.ctx, r.name, change)
	case kmsg.ConfigResourceTypeBroker:
		entity, err = s.Settings.Broker.Entity(r.level()), s.Admin.AlterBroker(c.ctx, s.Settings.Broker, r.level(), change)
	default:
		return s.alterLogLevel(c, change)
	}
	if err != nil || change.ValidateOnly {
		return err
	}
	keys := make([]string, len(change.Edits))
	for i, edit := range change.Edits {
		keys[i] = edit.Name // never the value, which may be a secret
	}
	s.Logger.Info("changed settings", "of", entity.Path(), "keys", errcode.Clip(strings.Join(keys, ",")),
		"others_removed", change.Replace, "principal", errcode.Clip(c.principal))

	ctx, cancel := context.WithTimeout(c.ctx, config.RequestTimeout.Of(s.Config()))
	defer cancel()
	_ = s.Settings.Adopt(ctx, entity) // the change is stored, so its notification makes up for a failure here
	return nil
}

func (s *Server) alterLogLevel(c *call, change admin.Change) error {
	if change.Replace {
		return errcode.New(kerr.InvalidRequest, "only IncrementalAlterConfigs can change the level of the log")
	}
	if len(change.Edits) == 0 {
		return nil
	}
	for _, edit := range change.Edits {
		if edit.Name != rootLogger {
			return errcode.New(kerr.InvalidConfig, "there is no logger %q; Millrace has only %s", edit.Name, rootLogger)
		}
	}
	edit := change.Edits[0] // Check allows a name once
	if edit.Op != kmsg.IncrementalAlterConfigOpSet {
		return errcode.New(kerr.InvalidRequest, "the level of %s can only be set", rootLogger)
	}
	level, ok := settings.ParseLevel(*edit.Value)
	if !ok {
		return errcode.New(kerr.InvalidConfig, "%q is not a level; use %s", *edit.Value, settings.LevelNames)
	}
	if !change.ValidateOnly {
		s.Logger.Warn("changing the level of the log", "to", *edit.Value, "principal", errcode.Clip(c.principal))
		s.Settings.LogLevel.Set(level)
	}
	return nil
}
