package api

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// Settings is what the requests for dynamic settings work on.
type Settings struct {
	Broker   *settings.Broker
	LogLevel *settings.LogLevel
	// Adopt applies an entity's stored settings to this broker, ahead of the notification.
	Adopt func(context.Context, znode.Entity) error
}

// rootLogger is the one logger that the broker has.
const rootLogger = "root"

// configResource is something that has settings.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// admitResource says why the caller may not do op to a resource on this broker.
func (s *Server) admitResource(c *call, op kmsg.ACLOperation, r configResource) error {
	if r.kind == kmsg.ConfigResourceTypeTopic {
		return s.authorizeTopic(c, op, r.name)
	}
	if err := s.authorizeCluster(c, op); err != nil {
		return err
	}
	if r.kind != kmsg.ConfigResourceTypeBroker && r.kind != kmsg.ConfigResourceTypeBrokerLogger {
		return errcode.New(kerr.InvalidRequest, "resources of type %d have no settings; topics, brokers and broker loggers do", r.kind)
	}
	if r.kind == kmsg.ConfigResourceTypeBroker && r.level() == config.ClusterLevel {
		return nil
	}
	if id, err := strconv.Atoi(r.name); err != nil || id != int(s.ID) {
		return errcode.New(kerr.InvalidRequest, "this is broker %d, and the request is for %q", s.ID, r.name)
	}
	return nil
}

// level is for a resource of the type broker.
func (r configResource) level() config.Level {
	if r.name == "" {
		return config.ClusterLevel
	}
	return config.BrokerLevel
}
