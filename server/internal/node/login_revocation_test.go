package node

import (
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const plainUsers = "listener.name.sasl_plaintext.plain.sasl.jaas.config=" +
	"org.apache.kafka.common.security.plain.PlainLoginModule required "

// setPassword gives a user a SCRAM-SHA-256 password, and returns the login.
func (c testCluster) setPassword(user, password string) sasl.Mechanism {
	tb := c[0].t
	tb.Helper()
	wantCode(tb, setCredentials(tb, ownHandlers{c.controller().Broker}, scramCredential(tb, user, password, security.SHA256)), nil)
	for _, b := range c { // which also waits for the change
		must(tb, b.users.Refresh(tb.Context(), znode.UserEntity(user)))
	}
	return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
}

func deleteUser(t *testing.T, to kmsg.Requestor, user string) {
	t.Helper()
	req := &kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user, Mechanism: int8(security.SHA256)}},
	}
	wantCode(t, ask[*kmsg.AlterUserSCRAMCredentialsResponse](t, to, 0, req).Results[0].ErrorCode, nil)
}

func TestADeletedUserIsDisconnectedFromEveryBroker(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, loginSettings(t, "SASL_PLAINTEXT")...)
	sam, kim := c.setPassword("sam", "secret"), c.setPassword("kim", "secret")
	sams, kims := []rawConn{c[0].dial(t).as(sam), c[1].dial(t).as(sam)}, []rawConn{c[0].dial(t).as(kim), c[1].dial(t).as(kim)}
	deleteUser(t, c.controller().dial(t).as(sam), "sam") // whose own request is still answered
	for i, b := range c {
		sams[i].wantClosed()
		b.awaitLog("login revoked")
		kims[i].wantServed()
	}
}

func TestALoginThatOutlastsItsUserFails(t *testing.T) {
	t.Parallel()
	b := startLoginBroker(t)
	login, conn := testCluster{b}.setPassword("sam", "secret"), b.dial(t)
	ask[*kmsg.SASLHandshakeResponse](t, conn, 1, &kmsg.SASLHandshakeRequest{Mechanism: login.Name()})
	session, first, err := login.Authenticate(t.Context(), "")
	must(t, err)
	challenge := ask[*kmsg.SASLAuthenticateResponse](t, conn, 2, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: first})
	deleteUser(t, ownHandlers{b.Broker}, "sam")
	_, proof, err := session.Challenge(challenge.SASLAuthBytes)
	must(t, err)
	last := ask[*kmsg.SASLAuthenticateResponse](t, conn, 2, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: proof})
	wantCode(t, last.ErrorCode, kerr.SaslAuthenticationFailed)
}

func TestALiveChangeDisconnectsThePLAINUsersThatItRemovesOrChanges(t *testing.T) {
	t.Parallel()
	b := startLoginBroker(t, "password.encoder.secret=encoder")
	ann, bob, eve := b.dial(t).as(plainLogin("ann")), b.dial(t).as(plainLogin("bob")), b.dial(t).as(plainLogin("eve"))
	mustEdit(t, ann, b.itself(), plainUsers+`user_bob="bob-secret" user_eve="another";`)
	ann.wantClosed()
	eve.wantClosed()
	bob.wantServed()
}

func TestANewPasswordDisconnectsAllButTheBrokers(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, loginSettings(t, "SASL_PLAINTEXT", "password.encoder.secret=encoder")...)
	b := c[0]
	sam, broker := b.dial(t).as(c.setPassword("sam", "old")), b.dial(t).as(plainLogin("ann"))
	c.setPassword("sam", "new")
	sam.wantClosed()
	mustEdit(t, ownHandlers{b.Broker}, b.itself(), plainUsers+`username=ann password=new user_ann=new;`)
	broker.wantServed()
	mustEdit(t, ownHandlers{b.Broker}, b.itself(), plainUsers+`username=zoe password=new user_zoe=new;`)
	broker.wantClosed()
}

func TestANewPasswordSparesWhoeverMayActAsABroker(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, loginSettings(t, "SASL_PLAINTEXT",
		"authorizer.class.name=kafka.security.authorizer.AclAuthorizer", "super.users=User:ann;User:broker-2")...)
	sam, broker := c[0].dial(t).as(c.setPassword("sam", "old")), c[0].dial(t).as(c.setPassword("broker-2", "old"))
	c.setPassword("broker-2", "new")
	c.setPassword("sam", "new")
	sam.wantClosed()
	broker.wantServed()
}

func TestATokenThatEndsTakesItsConnectionsAlong(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, loginSettings(t, "SASL_PLAINTEXT", tokensOn)...)
	ann := c[0].dial(t).as(plainLogin("ann"))
	for _, periodMs := range []int64{-1, 200} {
		token := createToken(t, ann, -1)
		must(t, c[1].tokens.Refresh(t.Context(), token.TokenID))
		holder := c[1].dial(t).as(tokenLogin(token))
		expire := &kmsg.ExpireDelegationTokenRequest{HMAC: token.HMAC, ExpiryPeriodMillis: periodMs}
		wantCode(t, ask[*kmsg.ExpireDelegationTokenResponse](t, ann, 2, expire).ErrorCode, nil)
		holder.wantClosed()
	}
}

func TestTheTokensOfADeletedUserAreDeleted(t *testing.T) {
	t.Parallel()
	b := startLoginBroker(t, tokensOn, "password.encoder.secret=encoder")
	sam := b.dial(t).as(testCluster{b}.setPassword("sam", "secret"))
	createFor := func(as rawConn, owner string) *kmsg.CreateDelegationTokenResponse {
		req := &kmsg.CreateDelegationTokenRequest{OwnerPrincipalType: new("User"), OwnerPrincipalName: &owner, MaxLifetimeMillis: -1}
		return ask[*kmsg.CreateDelegationTokenResponse](t, as, 3, req)
	}
	ann := b.dial(t).as(plainLogin("ann"))
	doomed := []*kmsg.CreateDelegationTokenResponse{createFor(ann, "sam"), createFor(sam, "ann"), createFor(ann, "bob")}
	kept := createFor(ann, "CN=known-by-certificate")
	b.stop()
	b.start()
	var holders []rawConn
	for _, token := range doomed {
		holders = append(holders, b.dial(t).as(tokenLogin(token)))
	}

	deleteUser(t, ownHandlers{b.Broker}, "sam")
	mustEdit(t, ownHandlers{b.Broker}, b.itself(), plainUsers+`user_ann="ann-secret";`)
	testCluster{b}.setPassword("sam", "a namesake's")
	for i, token := range doomed {
		holders[i].wantClosed()
		b.dial(t).wantRefused(tokenLogin(token), kerr.SaslAuthenticationFailed)
	}
	eventually(t, "only one token to be left in the store", func() bool {
		stored, err := znode.TokenIDs(t.Context(), b.store)
		must(t, err)
		return len(stored) == 1
	})
	b.dial(t).as(tokenLogin(kept)).wantServed()
}

func TestATokenIsRefusedOnceARestartHasRemovedItsUser(t *testing.T) {
	t.Parallel()
	b := startLoginBroker(t, tokensOn)
	anns, bobs := createToken(t, b.dial(t).as(plainLogin("ann")), -1), createToken(t, b.dial(t).as(plainLogin("bob")), -1)
	renew := &kmsg.RenewDelegationTokenRequest{HMAC: bobs.HMAC, RenewTimeMillis: -1} // which rewrites the node
	wantCode(t, ask[*kmsg.RenewDelegationTokenResponse](t, b.dial(t).as(plainLogin("bob")), 2, renew).ErrorCode, nil)

	b.restartWith(plainUsers + `user_ann="ann-secret";`)
	b.dial(t).wantRefused(tokenLogin(bobs), kerr.SaslAuthenticationFailed)
	b.dial(t).as(tokenLogin(anns)).wantServed()
}

func TestAUserIsRemovedThoughTheKeyStoreHasGone(t *testing.T) {
	t.Parallel()
	authority := securitytest.NewAuthority(t)
	keyStore := authority.Issue("broker").KeyStore(securitytest.PEM)
	b := startBroker(t, loginSettings(t, "SASL_SSL", "password.encoder.secret=encoder",
		"ssl.keystore.location="+keyStore, "ssl.key.password="+securitytest.Password)...)
	dial := func() rawConn { return b.dial(t).overTLS(authority.Client()) }
	bob := dial().as(plainLogin("bob"))

	must(t, os.Remove(keyStore))
	onlyAnn := strings.Replace(plainUsers, "sasl_plaintext", "sasl_ssl", 1) + `user_ann="ann-secret";`
	mustEdit(t, ownHandlers{b.Broker}, b.itself(), onlyAnn)
	dial().wantRefused(plainLogin("bob"), kerr.SaslAuthenticationFailed)
	bob.wantClosed()
	dial().as(plainLogin("ann")).wantServed()
}
