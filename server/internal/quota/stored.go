package quota

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// storeTimeout bounds a request while the store is out of reach.
const storeTimeout = 30 * time.Second

// NodeKinds are the kinds of config node that hold quotas.
var NodeKinds = []znode.EntityKind{znode.UserKind, znode.ClientKind, znode.IPKind}

func (c *Clients) readAll(ctx context.Context) (map[znode.Entity]map[string]string, error) {
	all := map[znode.Entity]map[string]string{}
	for _, kind := range NodeKinds {
		configs, skipped, err := znode.AllConfigs(ctx, c.opts.Store, kind)
		if err != nil {
			return nil, err
		}
		for _, err := range skipped {
			c.opts.Logger.Warn("ignoring the quotas in an unreadable node", "error", err)
		}
		maps.Copy(all, configs)
	}
	return all, nil
}

// Load replaces all quotas with those in the store.
func (c *Clients) Load(ctx context.Context) error {
	c.refreshing.Lock()
	defer c.refreshing.Unlock()
	configs, err := c.readAll(ctx)
	if err != nil {
		return err
	}
	for node := range c.installed {
		if configs[node] == nil {
			configs[node] = nil
		}
	}
	for node, config := range configs {
		c.installLocked(ctx, node, config)
	}
	return nil
}

// Refresh reads one node again.
func (c *Clients) Refresh(ctx context.Context, node znode.Entity) error {
	c.refreshing.Lock()
	defer c.refreshing.Unlock()
	config, err := znode.Config(ctx, c.opts.Store, node)
	if err == nil {
		c.installLocked(ctx, node, config)
	}
	return err
}

func (c *Clients) installLocked(ctx context.Context, node znode.Entity, config map[string]string) {
	entity := entityOf(node)
	quotas, unreadable := entity.quotasIn(config)
	if len(unreadable) > 0 {
		c.opts.Logger.Warn("ignoring quotas that are not numbers from 0 up", "node", node.Path(), "keys", unreadable)
	}
	if len(quotas) > 0 {
		var err error
		if entity.IP, err = resolve(ctx, entity.IP); err != nil {
			c.opts.Logger.Warn("ignoring a quota", "node", node.Path(), "error", err)
			return
		}
		c.set(entity, quotas)
	}
	if old, had := c.installed[node]; had && (old != entity || len(quotas) == 0) {
		c.set(old, nil)
	}
	c.installed[node] = entity
	if len(quotas) == 0 {
		delete(c.installed, node)
	}
}

// resolve gives an address its one spelling. As in Kafka, a host name stands for its first address.
func resolve(ctx context.Context, host Name) (Name, error) {
	if host.Text == "" {
		return host, nil
	}
	if ip, err := netip.ParseAddr(host.Text); err == nil {
		return addressName(ip), nil
	}
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host.Text)
	if err != nil || len(found) == 0 {
		return host, errcode.New(kerr.InvalidRequest, "%q is neither an IP address nor a host that resolves", host.Text)
	}
	if i := slices.IndexFunc(found, func(ip netip.Addr) bool { return ip.Unmap().Is4() }); i >= 0 {
		return addressName(found[i]), nil // which Java prefers
	}
	return addressName(found[0]), nil
}

// Entry is an entity with its quotas.
type Entry struct {
	Entity
	Quotas map[Kind]float64
}

// Describe returns the wanted entities that have quotas, in a fixed order. It
// reads the store, so it shows a change through another broker at once.
func (c *Clients) Describe(ctx context.Context, wanted func(Entity) bool) (entries []Entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	configs, err := c.readAll(ctx)
	byPath := func(a, b znode.Entity) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) }
	for _, node := range slices.SortedFunc(maps.Keys(configs), byPath) {
		entity := entityOf(node)
		if quotas, _ := entity.quotasIn(configs[node]); len(quotas) > 0 && wanted(entity) {
			entries = append(entries, Entry{entity, quotas})
		}
	}
	return entries, err
}

// Change sets or removes one quota.
type Change struct {
	Key    string
	Value  float64
	Remove bool
}

// Alter makes all of the changes or none. They are in force on this broker when it returns.
func (c *Clients) Alter(ctx context.Context, entity Entity, changes []Change, validateOnly bool) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	texts, err := entity.check(ctx, changes)
	if err != nil || validateOnly {
		return err
	}
	err = znode.UpdateConfig(ctx, c.opts.Store, entity.node(), func(config map[string]string) error {
		for key, text := range texts {
			config[key] = text
			if text == "" {
				delete(config, key)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := c.Refresh(ctx, entity.node()); err != nil {
		c.opts.Logger.Warn("changed quotas take effect when their notification arrives", "error", err)
	}
	return nil
}

// check returns the text to store for each key, which is empty for a removal.
func (e Entity) check(ctx context.Context, changes []Change) (texts map[string]string, err error) {
	switch {
	case e == Entity{}:
		return nil, errcode.New(kerr.InvalidRequest, "the entity names no user, client id or address")
	case e.IP.Present && (e.User.Present || e.Client.Present):
		return nil, errcode.New(kerr.InvalidRequest, "an address cannot be combined with a user or a client id")
	case store.CheckPath(e.node().Path()) != nil:
		return nil, errcode.New(kerr.InvalidRequest, "%.100q cannot be the name of a znode", e.node().Name)
	}
	texts = map[string]string{}
	for _, change := range changes {
		switch kind, applies := e.kindOf(change.Key); {
		case change.Remove && applies:
			texts[change.Key] = ""
		case change.Remove: // no such quota; and a credential, which shares the node, must stay
		case !applies:
			return nil, errcode.New(kerr.InvalidRequest, "%q is not a quota that this entity can have", change.Key)
		default:
			if texts[change.Key], err = kind.format(change.Value); err != nil {
				return nil, err
			}
		}
	}
	if texts[connection.String()] != "" {
		_, err = resolve(ctx, e.IP)
	}
	return texts, err
}
