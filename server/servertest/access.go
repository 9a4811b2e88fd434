package servertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/auth/acl"
	"github.com/millrace-broker/millrace/server/internal/network"
)

type user struct{ name, password string }

// rule is the arguments of [Allow] or [Deny].
type rule struct {
	user, resource string
	operations     []string
	allow          bool
}

// quoteJAAS leaves no character with a meaning to JAAS or, as in ${...}, to the settings.
var quoteJAAS = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "{", `\{`).Replace

func (p *plan) accessSettings() []string {
	protocols := "listener.security.protocol.map=" + brokerListener + ":PLAINTEXT," + clientListener
	if len(p.users) == 0 {
		return []string{protocols + ":PLAINTEXT"}
	}
	const (
		prefix = "listener.name." + clientListener
		scram  = ".sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;"
	)
	var passwords strings.Builder
	for _, u := range p.users {
		fmt.Fprintf(&passwords, ` "user_%s"="%s"`, quoteJAAS(u.name), quoteJAAS(u.password))
	}
	settings := []string{
		protocols + ":SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		prefix + ".plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required" + passwords.String() + ";",
		prefix + ".scram-sha-256" + scram,
		prefix + ".scram-sha-512" + scram,
	}
	if len(p.acls) > 0 {
		settings = append(settings, "authorizer.class.name=kafka.security.authorizer.AclAuthorizer")
	}
	return settings
}

// trustBrokers makes super users of the brokers. Where clients must log in, only they are anonymous.
func (p *plan) trustBrokers(settings []string) ([]string, error) {
	if authorizer, _ := lookUp(settings, "authorizer.class.name"); authorizer == "" {
		return settings, nil
	}
	if len(p.users) == 0 {
		return nil, errors.New("an authorizer needs a User option, or it cannot tell clients from brokers")
	}
	superUsers := network.Anonymous
	if others, _ := lookUp(settings, "super.users"); others != "" {
		superUsers += ";" + others
	}
	return append(settings, "super.users="+superUsers), nil
}

// storeAccess writes the users and ACLs before any broker runs, so that all have them from their start.
func (p *plan) storeAccess(ctx context.Context, s store.Store) error {
	if len(p.acls) > 0 && len(p.users) == 0 {
		return errors.New("ACLs need a User option")
	}
	for _, u := range p.users {
		if err := u.store(ctx, s); err != nil {
			return fmt.Errorf("user %q: %w", u.name, err)
		}
	}
	for _, r := range p.acls {
		if !slices.ContainsFunc(p.users, func(u user) bool { return r.user == u.name || r.user == "*" }) {
			return fmt.Errorf("the ACL on %q is for %q, whom no User option adds", r.resource, r.user)
		}
		if err := r.store(ctx, s); err != nil {
			return fmt.Errorf("the ACL on %q: %w", r.resource, err)
		}
	}
	return nil
}

func (u user) store(ctx context.Context, s store.Store) error {
	if u.name == "" || u.password == "" {
		return errors.New("a user needs a name and a password")
	}
	if "User:"+u.name == network.Anonymous {
		return errors.New("that is the brokers' own name, which no ACL binds")
	}
	credentials := map[string]string{}
	for _, mechanism := range security.SCRAMs {
		credential, err := mechanism.FromPassword(u.password, security.MinIterations)
		if err != nil {
			return err
		}
		credentials[mechanism.String()] = credential.Encode()
	}
	if err := znode.CreateRoots(ctx, s); err != nil {
		return err
	}
	return znode.SetConfig(ctx, s, znode.UserEntity(u.name), credentials)
}

func (r rule) store(ctx context.Context, s store.Store) error {
	ask, err := parseResource(r.resource)
	if err != nil {
		return err
	}
	if len(r.operations) == 0 {
		return errors.New(`it names no operation; "all" stands for every one`)
	}
	ask.Principal, ask.Host, ask.PermissionType = "User:"+r.user, "*", kmsg.ACLPermissionTypeDeny
	if r.allow {
		ask.PermissionType = kmsg.ACLPermissionTypeAllow
	}
	for _, operation := range r.operations {
		if ask.Operation, err = kmsg.ParseACLOperation(operation); err != nil {
			return fmt.Errorf("%q is no operation", operation)
		}
		if err := storeACL(ctx, s, ask); err != nil {
			return err
		}
	}
	return nil
}

func parseResource(resource string) (ask kmsg.CreateACLsRequestCreation, err error) {
	if resource == "cluster" {
		resource += ":" + acl.ClusterName
	}
	kind, name, _ := strings.Cut(resource, ":")
	if ask.ResourceType, err = kmsg.ParseACLResourceType(kind); err != nil || name == "" {
		return ask, errors.New("a resource is cluster, topic:NAME, group:NAME or transactional-id:NAME")
	}
	ask.ResourceName, ask.ResourcePatternType = name, kmsg.ACLResourcePatternTypeLiteral
	if prefix, found := strings.CutSuffix(name, "*"); found && prefix != "" {
		ask.ResourceName, ask.ResourcePatternType = prefix, kmsg.ACLResourcePatternTypePrefixed
	}
	return ask, nil
}

func storeACL(ctx context.Context, s store.Store, ask kmsg.CreateACLsRequestCreation) error {
	c := acl.NewCreation(ask)
	if err := cmp.Or(c.Err, c.Check()); err != nil {
		return err
	}
	if err := znode.CreateACLRoots(ctx, s); err != nil {
		return err
	}
	add := func(_ znode.ACLPattern, entries []znode.ACLEntry) []znode.ACLEntry {
		return append(entries, c.ACLEntry)
	}
	return znode.UpdateACLs(ctx, s, []znode.ACLPattern{c.ACLPattern}, add)[c.ACLPattern]
}
