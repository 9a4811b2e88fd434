package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// Groups returns the settings of groups, as this broker goes by them.
func (a *Admin) Groups() *settings.Groups { return a.opts.Groups }

// checkGroupID lets pass a group that does not exist, since settings must be in place before its first member joins.
func checkGroupID(id string) error {
	switch {
	case id == "":
		return errcode.New(kerr.InvalidRequest, "name a group; the defaults of all groups are settings of the brokers")
	case len(id) > znode.MaxGroupIDBytes:
		return errcode.New(kerr.InvalidRequest, "a group whose id has over %d bytes can have no settings", znode.MaxGroupIDBytes)
	}
	return nil
}

func (a *Admin) describeGroups(ctx context.Context, ids []string, into map[Resource]Description) {
	overrides, _, err := znode.GroupConfigs(ctx, a.opts.Store, ids)
	broker := a.config()
	for _, id := range ids {
		var d Description
		switch stored, readable := overrides[id]; {
		case err != nil:
			d.Err = err
		case !readable:
			d.Err = errUnreadable
		default:
			d.Entries = func() []config.Entry { return broker.DescribeGroup(stored) }
		}
		into[Resource{kmsg.ConfigResourceTypeGroupConfig, id}] = d
	}
}

// alterGroup changes a group's overrides.
func (a *Admin) alterGroup(ctx context.Context, id string, change Change) error {
	if err := checkGroupID(id); err != nil {
		return err
	}
	noLists := func(string) (string, bool) { return "", false }
	return a.rewrite(ctx, znode.GroupEntity(id), change, func(_ context.Context, overrides map[string]string) error {
		if err := change.apply(overrides, noLists); err != nil {
			return err
		}
		if err := a.config().CheckGroup(overrides); err != nil {
			return errcode.New(kerr.InvalidConfig, "%v", err)
		}
		return nil
	})
}
