package node

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

const tokensOn = "delegation.token.secret.key=master-secret"

func createToken(t *testing.T, to kmsg.Requestor, lifetimeMs int64, renewers ...string) *kmsg.CreateDelegationTokenResponse {
	t.Helper()
	req := &kmsg.CreateDelegationTokenRequest{MaxLifetimeMillis: lifetimeMs}
	for _, name := range renewers {
		req.Renewers = append(req.Renewers, kmsg.CreateDelegationTokenRequestRenewer{PrincipalType: "User", PrincipalName: name})
	}
	return ask[*kmsg.CreateDelegationTokenResponse](t, to, 3, req)
}

func tokenLogin(token *kmsg.CreateDelegationTokenResponse) sasl.Mechanism {
	return scram.Auth{User: token.TokenID, Pass: base64.StdEncoding.EncodeToString(token.HMAC), IsToken: true}.AsSha256Mechanism()
}

func TestTheLifeOfADelegationToken(t *testing.T) {
	b := startLoginBroker(t, tokensOn, "delegation.token.expiry.time.ms=3600000")
	token := createToken(t, b.dial(t).as(plainLogin("ann")), 7200000, "bob")
	wantCode(t, token.ErrorCode, nil)
	wantEqual(t, "its times", []int64{token.ExpiryTimestamp - token.IssueTimestamp, token.MaxTimestamp - token.IssueTimestamp}, []int64{3600000, 7200000})
	b.stop()
	b.start()

	holder, bob, eve := b.dial(t), b.dial(t).as(plainLogin("bob")), b.dial(t).as(plainLogin("eve"))
	last, err := holder.logIn(tokenLogin(token))
	must(t, err)
	if last.SessionLifetimeMillis < 1 || last.SessionLifetimeMillis > 3600000 {
		t.Errorf("the login holds for %d ms, and the token for an hour", last.SessionLifetimeMillis)
	}
	b.awaitLog("principal=User:ann mechanism=SCRAM-SHA-256")
	renew := func(as rawConn) *kmsg.RenewDelegationTokenResponse {
		return ask[*kmsg.RenewDelegationTokenResponse](t, as, 2, &kmsg.RenewDelegationTokenRequest{HMAC: token.HMAC, RenewTimeMillis: 1<<63 - 1})
	}
	expire := func(as rawConn, periodMs int64) *kmsg.ExpireDelegationTokenResponse {
		return ask[*kmsg.ExpireDelegationTokenResponse](t, as, 2, &kmsg.ExpireDelegationTokenRequest{HMAC: token.HMAC, ExpiryPeriodMillis: periodMs})
	}
	wantCode(t, createToken(t, holder, -1).ErrorCode, kerr.DelegationTokenRequestNotAllowed)
	wantCode(t, renew(holder).ErrorCode, kerr.DelegationTokenRequestNotAllowed)
	wantCode(t, renew(eve).ErrorCode, kerr.DelegationTokenOwnerMismatch)
	wantCode(t, expire(eve, -1).ErrorCode, kerr.DelegationTokenOwnerMismatch)
	wantEqual(t, "the renewed expiry", renew(bob).ExpiryTimestamp, token.MaxTimestamp)
	described := ask[*kmsg.DescribeDelegationTokenResponse](t, bob, 3, &kmsg.DescribeDelegationTokenRequest{}).TokenDetails
	if len(described) != 1 || described[0].PrincipalName != "ann" || described[0].ExpiryTimestamp != token.MaxTimestamp {
		t.Errorf("described %+v", described)
	}

	time.Sleep(time.Until(time.UnixMilli(expire(bob, 0).ExpiryTimestamp + 2)))
	b.dial(t).wantRefused(tokenLogin(token), kerr.SaslAuthenticationFailed)
	wantCode(t, renew(bob).ErrorCode, kerr.DelegationTokenExpired)
	wantCode(t, expire(bob, -1).ErrorCode, nil)
	wantCode(t, renew(bob).ErrorCode, kerr.DelegationTokenNotFound)
}

func TestTokensHoldOnEveryBrokerAndAreDeletedWhenTheyExpire(t *testing.T) {
	c := startCluster(t, 2, loginSettings(t, "SASL_PLAINTEXT", tokensOn, "delegation.token.expiry.check.interval.ms=10")...)
	ann := c[0].dial(t).as(plainLogin("ann"))
	wantCode(t, createToken(t, ann, 1).ErrorCode, nil)
	lasting := createToken(t, ann, -1)
	eventually(t, "only the lasting token to be left", func() bool {
		stored, err := znode.TokenIDs(t.Context(), c[1].store)
		must(t, err)
		known, err := c[1].tokens.All()
		must(t, err)
		return len(stored) == 1 && len(known) == 1 && known[0].ID == lasting.TokenID
	})
	c[1].dial(t).as(tokenLogin(lasting)).wantServed()
}

func TestTokensNeedASecretAKnownUserAndRoom(t *testing.T) {
	wantCode(t, createToken(t, startLoginBroker(t).dial(t).as(plainLogin("ann")), -1).ErrorCode, kerr.DelegationTokenAuthDisabled)
	wantCode(t, createToken(t, startBroker(t, tokensOn).dial(t), -1).ErrorCode, kerr.DelegationTokenRequestNotAllowed)
	ann := startLoginBroker(t, tokensOn, "millrace.max.delegation.tokens=1").dial(t).as(plainLogin("ann"))
	wantCode(t, createToken(t, ann, -1, strings.Repeat("x", 5000)).ErrorCode, kerr.PolicyViolation)
	wantCode(t, createToken(t, ann, -1).ErrorCode, nil)
	wantCode(t, createToken(t, ann, -1).ErrorCode, kerr.PolicyViolation)
}

func TestTheTokensOfOthersTakeRights(t *testing.T) {
	b := startBroker(t, slices.Concat(guardedSettings, []string{tokensOn})...)
	alice := b.connectAsUser("alice")
	createFor := func(owner string) *kmsg.CreateDelegationTokenResponse {
		req := &kmsg.CreateDelegationTokenRequest{OwnerPrincipalType: new("User"), OwnerPrincipalName: &owner, MaxLifetimeMillis: -1}
		return ask[*kmsg.CreateDelegationTokenResponse](t, alice, 3, req)
	}
	seen := func() (ids []string) {
		for _, token := range ask[*kmsg.DescribeDelegationTokenResponse](t, alice, 3, &kmsg.DescribeDelegationTokenRequest{}).TokenDetails {
			ids = append(ids, token.TokenID)
		}
		return ids
	}
	onUser := func(op kmsg.ACLOperation, user string) right {
		return rightTo(op, kmsg.ACLResourceTypeUser, "User:"+user)
	}
	bobs := createToken(t, b.connectAsUser("bob"), -1)
	wantCode(t, bobs.ErrorCode, nil)

	b.grantOnly(onUser(kmsg.ACLOperationDescribeTokens, "carol"), onUser(kmsg.ACLOperationCreateTokens, "bob"))
	wantEqual(t, "the tokens seen with other rights", len(seen()), 0)
	refused := createFor("carol")
	wantCode(t, refused.ErrorCode, kerr.DelegationTokenAuthorizationFailed)
	wantEqual(t, "the length of its HMAC", len(refused.HMAC), 0)

	for _, r := range []right{
		onUser(kmsg.ACLOperationDescribeTokens, "bob"), rightTo(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeDelegationToken, bobs.TokenID),
	} {
		b.grantOnly(r)
		wantEqual(t, "the tokens seen with "+r.Operation.String(), seen(), []string{bobs.TokenID})
		expire := &kmsg.ExpireDelegationTokenRequest{HMAC: bobs.HMAC, ExpiryPeriodMillis: -1}
		wantCode(t, ask[*kmsg.ExpireDelegationTokenResponse](t, alice, 2, expire).ErrorCode, kerr.DelegationTokenOwnerMismatch)
	}

	b.grantOnly(onUser(kmsg.ACLOperationCreateTokens, "carol"))
	carols := createFor("carol")
	wantCode(t, carols.ErrorCode, nil)
	wantEqual(t, "its owner and requester", []string{carols.PrincipalName, carols.TokenRequesterPrincipalName}, []string{"carol", "alice"})
	b.grantOnly()
	wantEqual(t, "the tokens that a requester sees", seen(), []string{carols.TokenID})
}
