package node

import (
	"encoding/base64"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
)

const oauthJAASKey = "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config"

func oauthSettings(p *oauthtest.Provider, further ...string) []string {
	return slices.Concat(p.Settings(), []string{
		"listeners=SASL_PLAINTEXT://127.0.0.1:0", "security.inter.broker.protocol=SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=OAUTHBEARER", "sasl.mechanism.inter.broker.protocol=OAUTHBEARER",
		"connection.failed.authentication.delay.ms=0", "password.encoder.secret=secret",
		oauthJAASKey + "=" + oauthtest.JAAS("broker"),
	}, further)
}

func bearing(token string) sasl.Mechanism { return oauth.Auth{Token: token}.AsMechanism() }

// sendToken begins a login, and leaves the reply unread.
func (c rawConn) sendToken(token string) {
	c.t.Helper()
	ask[*kmsg.SASLHandshakeResponse](c.t, c, 1, &kmsg.SASLHandshakeRequest{Mechanism: "OAUTHBEARER"})
	c.send(framed(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("n,,\x01auth=Bearer " + token + "\x01\x01")}))
}

func TestARefusedTokenIsExplainedOnlyInTheLog(t *testing.T) {
	p := oauthtest.New(t)
	b := startBroker(t, oauthSettings(p)...)
	refused := func(token string) rawConn {
		conn, reply := b.dial(t), &kmsg.SASLAuthenticateResponse{Version: 2}
		conn.sendToken(token)
		conn.receive(0, reply)
		wantEqual(t, "the reply", string(reply.SASLAuthBytes), `{"status":"invalid_token"}`)
		return conn
	}
	must(t, refused(p.Sign("ann", oauthtest.Claims{"aud": "other"})).Conn.(*net.TCPConn).CloseWrite()) // franz-go hangs up here
	b.awaitLog("audience is none of")

	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(p.Sign("ann"), ".")[1] + "."
	for _, answer := range []string{"\x01", "n,,\x01auth=Bearer " + p.Sign("ann") + "\x01\x01"} {
		conn := refused(unsigned)
		last := ask[*kmsg.SASLAuthenticateResponse](t, conn, 2, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(answer)})
		wantCode(t, last.ErrorCode, kerr.SaslAuthenticationFailed)
		conn.wantClosed()
	}
	early := refused(unsigned)
	early.send(framed(kmsg.NewPtrMetadataRequest()))
	early.wantClosed()

	b.dial(t).wantRefused(oauth.Auth{Zid: "admin", Token: p.Sign("ann")}.AsMechanism(), kerr.SaslAuthenticationFailed)
	b.dial(t).as(bearing(p.Sign("ann"))).wantRefused(bearing(p.Sign("bob")), kerr.SaslAuthenticationFailed)
	b.dial(t).as(oauth.Auth{Zid: "ann", Token: p.Sign("ann")}.AsMechanism()).wantServed()
	if log := b.logged.String(); strings.Contains(log, "eyJ") || strings.Contains(log, oauthtest.ClientSecret) {
		t.Error("the log holds a token or the secret")
	}
}

func TestATokenMayBeLargeButNotEndless(t *testing.T) {
	p := oauthtest.New(t)
	b := startBroker(t, oauthSettings(p)...)
	b.dial(t).as(bearing(p.Sign("ann", oauthtest.Claims{"groups": strings.Repeat("g", 40<<10)}))).wantServed()
	conn := b.dial(t)
	ask[*kmsg.SASLHandshakeResponse](t, conn, 1, &kmsg.SASLHandshakeRequest{Mechanism: "OAUTHBEARER"})
	conn.send(framed(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: make([]byte, 64<<10)})[:100])
	b.awaitLog("request too large")
}

func TestASessionEndsWithItsToken(t *testing.T) {
	p := oauthtest.New(t)
	b := startBroker(t, oauthSettings(p, "connections.max.reauth.ms=0")...)
	wantCode(t, createTopics(t, ownHandlers{b.Broker}, topicSpec("orders", 1, 1))[0].ErrorCode, nil)
	lasting := b.dial(t).as(bearing(p.Sign("ann")))
	eventually(t, "a leader", func() bool { return produce(t, lasting, "orders", 0, plainBatch("before")).ErrorCode == 0 })

	expiry := time.Now().Add(3 * time.Second).Truncate(time.Second)
	brief := bearing(p.Sign("ann", oauthtest.Claims{"exp": expiry.Unix()}))
	idle, slow, renewed, polling := b.dial(t).as(brief), b.dial(t).as(brief), b.dial(t).as(brief), b.dial(t).as(brief)
	request := framed(fetchRequest("orders", 0))
	slow.send(request[:len(request)-1])
	poll := fetchRequest("orders", 1)
	poll.MaxWaitMillis = 3_600_000
	polled := ask[*kmsg.FetchResponse](t, polling, 12, poll) // nothing but the token's end can answer it
	wantEqual(t, "bytes of records", len(polled.Topics[0].Partitions[0].RecordBatches), 0)
	time.Sleep(time.Until(expiry))

	idle.send(request)
	polling.send(request)
	slow.send(request[len(request)-1:])
	for _, conn := range []rawConn{idle, polling, slow} {
		conn.wantClosed()
	}
	renewed.as(bearing(p.Sign("ann"))).wantServed()
	tolerated := b.dial(t).as(brief) // within the clock skew
	tolerated.send(request)
	tolerated.wantClosed()
}

func TestABrokerStartsWhileItsProviderIsDown(t *testing.T) {
	p := oauthtest.New(t)
	p.Down(true)
	b := startBroker(t, oauthSettings(p, "listeners=SASL_PLAINTEXT://127.0.0.1:0,PLAINTEXT://127.0.0.1:0")...)
	ask[*kmsg.MetadataResponse](t, b.connectWith("PLAINTEXT", "test"), 12, kmsg.NewPtrMetadataRequest())
	conn := b.dial(t)
	conn.sendToken(p.Sign("ann"))
	conn.wantClosed() // without an error code, at which Java's clients would give up
	b.awaitLog("cannot refresh what logins need")
	p.Down(false)
	b.dial(t).as(bearing(p.Sign("ann"))).wantServed()

	p.Down(true)
	mustEdit(t, ownHandlers{b.Broker}, b.itself(), oauthJAASKey+"="+oauthtest.JAAS("other"))
	b.dial(t).as(bearing(p.Sign("ann"))).wantServed()
}

func TestNoLiveChangeNamesAURLOrAFile(t *testing.T) {
	p, other := oauthtest.New(t), oauthtest.New(t)
	b := startBroker(t, oauthSettings(p)...)
	module := oauthJAASKey + "=" + strings.TrimSuffix(oauthtest.JAAS("broker"), ";")
	for _, edit := range []string{
		"sasl.oauthbearer.jwks.endpoint.url=" + other.JWKSURL,
		"listener.name.sasl_plaintext.sasl.oauthbearer.token.endpoint.url=" + other.TokenURL,
		"listener.name.sasl_plaintext.oauthbearer.sasl.oauthbearer.jwks.endpoint.url=" + other.JWKSURL,
		module + ` oauth.jwks.endpoint.uri="` + other.JWKSURL + `";`,
		module + ` oauth.access.token.location="` + t.TempDir() + `";`,
		module + ` ssl.endpoint.identification.algorithm="";`,
	} {
		answer := sendEdits(t, ownHandlers{b.Broker}, editRequest(b.itself(), edit))
		if !strings.Contains(deref(answer.ErrorMessage), "cannot change while the broker runs") {
			t.Errorf("%s: error %d, %s", edit, answer.ErrorCode, deref(answer.ErrorMessage))
		}
	}
}

func TestBrokersReplicateThroughNewTokensAndKeys(t *testing.T) {
	p := oauthtest.New(t)
	p.SetLifetime(4 * time.Second)
	c := startCluster(t, 2, oauthSettings(p, "replica.fetch.wait.max.ms=10")...)
	c.place(1, 2)
	p.Rotate()
	p.Retire()
	_, before := p.Requests()
	eventually(t, "the brokers to have renewed their tokens", func() bool {
		_, tokens := p.Requests()
		return tokens >= before+3
	})
	conn := c[0].dial(t).as(bearing(p.Sign("ann", oauthtest.Claims{"exp": time.Now().Add(time.Hour).Unix()})))
	mustProduce(t, conn, placed.Topic, placed.Index, "replicated")
	c.awaitPlaced(1, 1, 2)
	eventually(t, "a second login on one connection", func() bool {
		peers := logged(c[0], `msg="logged in".* principal=User:broker .*peer=(\S+)`)
		slices.Sort(peers)
		return len(slices.Compact(slices.Clone(peers))) < len(peers)
	})
}

func TestHTTPTakesABearerToken(t *testing.T) {
	p := oauthtest.New(t)
	anonymous, _ := startGuardedHTTP(t, append(p.Settings(), "sasl.enabled.mechanisms=PLAIN,OAUTHBEARER")...)
	b := anonymous.broker
	alice := visitor{broker: b, token: p.Sign("alice")}
	alice.await("/data/topics", "menu")
	alice.wantNowhere("salaries", "payroll")
	for _, change := range []oauthtest.Claims{{"aud": "other"}, {"exp": time.Now().Unix() - 1}} {
		visitor{broker: b, token: p.Sign("alice", change)}.wantStatus("/data/topics", http.StatusUnauthorized)
	}
}

func TestKeysOutlastARestartWhileTheProviderIsDown(t *testing.T) {
	p := oauthtest.New(t)
	b := startBroker(t, oauthSettings(p)...)
	token := p.Sign("ann")
	b.dial(t).as(bearing(token)).wantServed()
	p.Down(true)
	for range 2 { // a life without a fetch passes them on
		b.stop()
		b.start()
		b.dial(t).as(bearing(token)).wantServed()
	}

	b.stop()
	p.Rotate()
	p.Retire()
	p.Down(false)
	b.start()
	withdrawn, reply := b.dial(t), &kmsg.SASLAuthenticateResponse{Version: 2}
	withdrawn.sendToken(token)
	withdrawn.receive(0, reply)
	wantEqual(t, "the reply to a withdrawn key", string(reply.SASLAuthBytes), `{"status":"invalid_token"}`)
}

func TestKeysAreSavedBeforeACrashAndSurviveDamage(t *testing.T) {
	p := oauthtest.New(t)
	b := newBroker(t, oauthSettings(p)...)
	path := filepath.Join(b.dir, "millrace-oauth-keys")
	must(t, os.WriteFile(path, []byte("damaged"), 0o600))
	b.start()
	b.awaitLog("cannot read what logins have saved")
	eventually(t, "the keys to be saved", func() bool {
		saved, _ := os.ReadFile(path)
		return strings.Contains(string(saved), p.Key().KeyID)
	})
	b.crash()
	p.Down(true)
	b.start()
	b.dial(t).as(bearing(p.Sign("ann"))).wantServed()
}
