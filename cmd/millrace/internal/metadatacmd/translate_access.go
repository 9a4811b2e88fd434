package metadatacmd

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/kraft"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// twoPhaseCommit is an operation that no request of Millrace's needs.
const twoPhaseCommit kmsg.ACLOperation = 15

// addACLs refuses a rule that cannot be carried over if someone would gain a right without it.
func (t translator) addACLs(ctx context.Context) error {
	switch own := t.settings.Quorum(); {
	case len(t.ACLs) == 0 || own.HasACLs || !t.settings.IsBroker():
	case own.IsVoter:
		t.report.notef("there are ACLs, and as under Kafka they have no effect until authorizer.class.name is set")
	default:
		t.report.refusef("there are ACLs, which Kafka's controllers may apply to changes, and this broker would not; " +
			"give it their authorizer.class.name and super.users, or delete the ACLs")
	}
	entries := map[znode.ACLPattern][]znode.ACLEntry{}
	for _, acl := range t.ACLs {
		pattern := znode.ACLPattern{Type: acl.Type, Name: acl.Name, Prefixed: acl.Pattern == kmsg.ACLResourcePatternTypePrefixed}
		entry := znode.ACLEntry{Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, Permission: acl.Permission}
		if t.admitACL(acl, cmp.Or(pattern.Check(), entry.Check())) {
			entries[pattern] = append(entries[pattern], entry)
			t.counts.ACLs++
		}
	}
	if err := znode.CreateACLRoots(ctx, t.draft); err != nil {
		return err
	}
	failures := znode.UpdateACLs(ctx, t.draft, slices.Collect(maps.Keys(entries)), func(p znode.ACLPattern, _ []znode.ACLEntry) []znode.ACLEntry {
		return entries[p]
	})
	return errors.Join(slices.Collect(maps.Values(failures))...)
}

func (t translator) admitACL(acl kraft.ACL, unfit error) bool {
	operation := acl.Operation.String()
	if acl.Operation == twoPhaseCommit {
		operation, unfit = "TWO_PHASE_COMMIT", errors.New("there is no two-phase commit")
	}
	if acl.Pattern != kmsg.ACLResourcePatternTypeLiteral && acl.Pattern != kmsg.ACLResourcePatternTypePrefixed {
		unfit = errors.New("its pattern is neither literal nor prefixed")
	}
	if acl.Permission == kmsg.ACLPermissionTypeAllow && !spelledAsInJava(acl.Host) {
		unfit = errors.New("with that spelling of the address it matches nobody under Kafka")
	}
	rule := fmt.Sprintf("the ACL %v %s for %.200q from %.200q on %v %v %.200q",
		acl.Permission, operation, acl.Principal, acl.Host, acl.Pattern, acl.Type, acl.Name)
	denies := acl.Permission != kmsg.ACLPermissionTypeAllow && acl.Operation != twoPhaseCommit
	isRange := strings.Contains(acl.Host, "/")
	switch {
	case unfit != nil && (denies || config.AllowEveryoneIfNoACLFound.Of(t.settings)):
		t.report.refusef("%s: %v, and leaving it out could let others in; replace it or delete it", rule, unfit)
	case unfit != nil:
		t.report.leaveOutf("%s: %v", rule, unfit)
	case isRange && denies:
		t.report.refusef("%s: a range of addresses matches nobody here; deny each address, or every host", rule)
	case isRange: // It stays, as a resource without any ACL may be open to all.
		t.report.leaveOutf("%s: a range of addresses matches nobody here; allow each address, or every host", rule)
		return true
	default:
		return true
	}
	return false
}

// spelledAsInJava is false for an address such as ::1. Kafka compares hosts as text, and Millrace as addresses.
func spelledAsInJava(host string) bool {
	addr, err := netip.ParseAddr(host)
	if err != nil || addr.Is4() {
		return true
	}
	var groups []string
	for pair := range slices.Chunk(addr.AsSlice(), 2) {
		groups = append(groups, fmt.Sprintf("%x", binary.BigEndian.Uint16(pair)))
	}
	text, _, _ := strings.Cut(host, "%")
	return !addr.Is4In6() && text == strings.Join(groups, ":")
}

// addUsers adds credentials and quotas together, as a user's share one node.
func (t translator) addUsers(ctx context.Context) error {
	nodes := map[znode.Entity]map[string]string{}
	put := func(owner znode.Entity, key, value string) {
		if nodes[owner] == nil {
			nodes[owner] = map[string]string{}
		}
		nodes[owner][key] = value
	}
	for login, credential := range t.Credentials {
		owner, text := znode.UserEntity(login.User), credential.Encode()
		if _, err := security.DecodeCredential(text); err != nil || store.CheckPath(owner.Path()) != nil {
			t.report.leaveOutf("the %v credential of %.200q, which cannot be stored; that user cannot log in with it", login.Mechanism, login.User)
			continue
		}
		put(owner, login.Mechanism.String(), text)
		t.counts.Credentials++
	}
	for quota, value := range t.Quotas {
		owner := quotaOwner(quota)
		if store.CheckPath(owner.Path()) != nil {
			t.report.leaveOutf("the quota %.200q of %s/%.200s, whose name cannot be that of a znode", quota.Key, owner.Kind, owner.Name)
			continue
		}
		put(owner, quota.Key, strconv.FormatFloat(value, 'f', -1, 64))
		t.counts.Quotas++
	}
	for owner, settings := range nodes {
		if err := znode.SetConfig(ctx, t.draft, owner, settings); err != nil {
			return err
		}
	}
	return nil
}

func quotaOwner(q kraft.Quota) znode.Entity {
	entity := func(kind znode.EntityKind, name kraft.Name) znode.Entity {
		if name.Default {
			return znode.DefaultEntity(kind)
		}
		return znode.Entity{Kind: kind, Name: znode.EscapeName(name.Text)}
	}
	switch user, client := entity(znode.UserKind, q.User), entity(znode.ClientKind, q.Client); {
	case q.IP.Present:
		return entity(znode.IPKind, q.IP)
	case !q.User.Present:
		return client
	case !q.Client.Present:
		return user
	default:
		return user.WithClient(client)
	}
}

func (t translator) addTokens(ctx context.Context) error {
	if len(t.Tokens) == 0 {
		return nil
	}
	if t.settings.IsBroker() && config.DelegationTokenSecretKey.Of(t.settings) == "" {
		t.report.notef("there are delegation tokens, which work only with the delegation.token.secret.key that Kafka had")
	}
	if _, err := znode.TokenIDs(ctx, t.draft); err != nil { // which makes their parents
		return err
	}
	hasPassword := map[string]bool{}
	for login := range t.Credentials {
		hasPassword["User:"+login.User] = true
	}
	for id, token := range t.Tokens {
		stored := znode.Token{
			ID: id, Owner: token.Owner, Requester: token.Requester, Renewers: token.Renewers,
			IssuedMs: token.IssuedMs, ExpiresMs: token.ExpiresMs, MaxMs: token.MaxMs,
			// So a token ends with its user, as one of Millrace's does.
			PasswordUsers: slices.DeleteFunc(slices.Compact([]string{token.Owner, token.Requester}), func(p string) bool { return !hasPassword[p] }),
		}
		if err := znode.CreateToken(ctx, t.draft, stored); err != nil {
			return fmt.Errorf("a delegation token of %.200q: %w", token.Owner, err)
		}
		t.counts.Tokens++
	}
	return nil
}
