package node

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

func TestBeforeALoginEveryOtherRequestClosesTheConnection(t *testing.T) {
	b := startLoginBroker(t)
	advertised := ask[*kmsg.ApiVersionsResponse](t, b.dial(t), 0, kmsg.NewPtrApiVersionsRequest()).ApiKeys
	if len(advertised) < 50 {
		t.Fatalf("only %d requests are advertised", len(advertised))
	}
	// What may come next, after so many steps of a login with SCRAM.
	allowed := [][]kmsg.Key{{kmsg.ApiVersions, kmsg.SASLHandshake}, {kmsg.SASLAuthenticate}, {kmsg.SASLAuthenticate}}
	steps := []kmsg.Request{
		&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"},
		&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=sam,r=nonce")},
	}
	wantCode(t, setCredentials(t, b.dial(t).as(plainLogin("ann")), scramCredential(t, "sam", "secret", security.SHA256)), nil)
	for _, api := range advertised {
		for taken, next := range allowed {
			if slices.Contains(next, kmsg.Key(api.ApiKey)) {
				continue
			}
			for _, version := range []int16{api.MinVersion, api.MaxVersion} {
				t.Run(fmt.Sprintf("%s v%d after %d steps", kmsg.NameForKey(api.ApiKey), version, taken), func(t *testing.T) {
					conn, req := b.dial(t), kmsg.RequestForKey(api.ApiKey)
					for _, step := range steps[:taken] {
						ask[kmsg.Response](t, conn, step.GetVersion(), step)
					}
					req.SetVersion(version)
					conn.send(framed(req))
					conn.wantClosed()
				})
			}
		}
	}
	b.stop()
	for _, cause := range logged(b, `closed a connection: ([^"]+)`) {
		wantEqual(t, "the cause", cause, "request before login")
	}
}

func TestARequestBehindAFailedLoginIsNotServed(t *testing.T) {
	b := startLoginBroker(t)
	create := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30000, Topics: []kmsg.CreateTopicsRequestTopic{topicSpec("orders", 1, 1)}}
	for _, password := range []string{"wrong", "bob-secret"} {
		conn, answer := b.dial(t), &kmsg.SASLAuthenticateResponse{}
		conn.send(framed(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00bob\x00" + password)}, create))
		conn.receive(0, &kmsg.SASLHandshakeResponse{Version: 1})
		if conn.receive(1, answer); answer.ErrorCode == 0 {
			conn.receive(2, &kmsg.CreateTopicsResponse{Version: 7})
		} else {
			conn.wantClosed()
		}
		wantEqual(t, "whether the topic exists", b.cluster.Partition(kafka.Partition{Topic: "orders", Index: 0}) != nil, password != "wrong")
	}
}

func TestThreeBrokersReplicateOverSASLAndTLS(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	c := startCluster(t, 3, loginSettings(t, "SASL_SSL", storeSettings(authority, securitytest.PKCS12, "min.insync.replicas=2")...)...)
	admin := c.controller().dial(t).overTLS(authority.Client()).as(plainLogin("ann"))
	wantCode(t, createTopics(t, admin, topicSpec("orders", 3, 3))[0].ErrorCode, nil)
	const user, password = "s=a,m ü", "pass, word"
	wantCode(t, setCredentials(t, admin, scramCredential(t, user, password, security.SHA256), scramCredential(t, user, password, security.SHA512)), nil)
	for _, b := range c {
		eventually(t, "the credential to spread", func() bool { _, known := b.users.User(security.SHA512, user); return known })
	}

	// The sizes lie around a TLS record and around the buffers on both sides of it.
	random, sent := rand.NewChaCha8([32]byte{}), map[string][]byte{}
	auth := scram.Auth{User: user, Pass: password}
	for partition, login := range []sasl.Mechanism{plainLogin("bob"), auth.AsSha256Mechanism(), auth.AsSha512Mechanism()} {
		client := c.client(kgo.DialTLSConfig(authority.Client()), kgo.SASL(login), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		for _, size := range []int{1, 16 << 10, 112 << 10, 900 << 10} {
			record := &kgo.Record{Topic: "orders", Partition: int32(partition), Key: fmt.Append(nil, login.Name(), size), Value: make([]byte, size)}
			_, _ = random.Read(record.Value) // it never fails
			must(t, client.ProduceSync(t.Context(), record).FirstErr())
			sent[string(record.Key)] = record.Value
		}
	}
	for _, partition := range describeTopic(t, admin, 12, "orders", false).Partitions {
		wantEqual(t, "the replicas in sync", len(partition.ISR), 3)
	}
	c.controller().stop()
	for _, record := range consume(t, c.client(kgo.DialTLSConfig(authority.Client()), kgo.SASL(plainLogin("bob")), kgo.ConsumeTopics("orders")), len(sent)) {
		if !bytes.Equal(record.Value, sent[string(record.Key)]) {
			t.Errorf("record %s has changed", record.Key)
		}
	}
}

func TestWrongLoginsAreRefusedAndNoPasswordIsLogged(t *testing.T) {
	b := startLoginBroker(t)
	wantCode(t, setCredentials(t, b.dial(t).as(plainLogin("ann")), scramCredential(t, "sam", "sam-secret", security.SHA256)), nil)
	for _, login := range []sasl.Mechanism{
		plain.Auth{User: "ann", Pass: "bob-secret"}.AsMechanism(),
		plain.Auth{User: "bob", Pass: "bob-secret", Zid: "ann"}.AsMechanism(),
		plainLogin("sam"),
		scram.Auth{User: "sam", Pass: "ann-secret"}.AsSha256Mechanism(),
		scram.Auth{User: "sam", Pass: "sam-secret", Zid: "ann"}.AsSha256Mechanism(),
		scram.Auth{User: "sam", Pass: "sam-secret", IsToken: true}.AsSha256Mechanism(),
		scram.Auth{User: "sam", Pass: "sam-secret"}.AsSha512Mechanism(),
		scram.Auth{User: "ann", Pass: "ann-secret"}.AsSha256Mechanism(),
	} {
		b.dial(t).wantRefused(login, kerr.SaslAuthenticationFailed)
	}
	b.dial(t).wantRefused(oauth.Auth{Token: "a-secret"}.AsMechanism(), kerr.UnsupportedSaslMechanism)
	b.awaitLog("login failed")
	if strings.Contains(b.logged.String(), "-secret") {
		t.Error("a password is in the log")
	}
}

func TestALoginWithBareMessages(t *testing.T) {
	b := startLoginBroker(t)
	begin := func(message string) rawConn {
		conn := b.dial(t)
		wantCode(t, ask[*kmsg.SASLHandshakeResponse](t, conn, 0, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode, nil)
		conn.send(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
		return conn
	}
	begin("\x00ann\x00wrong").wantClosed()
	begin("").wantClosed()
	conn, reply := begin("\x00ann\x00ann-secret"), make([]byte, 4)
	_, err := io.ReadFull(conn, reply)
	must(t, err)
	wantEqual(t, "the reply", reply, []byte{0, 0, 0, 0})
	conn.wantServed()
}

func TestALoginMustBeRepeatedInTimeAndAsTheSameUser(t *testing.T) {
	b := startLoginBroker(t, "listener.name.sasl_plaintext.plain.connections.max.reauth.ms=50", "connections.max.reauth.ms=3600000")
	wantExpired := func(conn rawConn, login sasl.Mechanism) {
		last, err := conn.logIn(login)
		must(t, err)
		if last.SessionLifetimeMillis < 1 || last.SessionLifetimeMillis > 50 {
			t.Fatalf("the login holds for %d ms", last.SessionLifetimeMillis)
		}
		time.Sleep(time.Duration(last.SessionLifetimeMillis+1) * time.Millisecond)
	}
	late := b.dial(t)
	wantExpired(late, plainLogin("ann"))
	wantExpired(late, plainLogin("ann"))
	late.send(framed(kmsg.NewPtrMetadataRequest()))
	late.wantClosed()
	b.awaitLog("login expired")
	b.dial(t).as(plainLogin("ann")).wantRefused(plainLogin("bob"), kerr.SaslAuthenticationFailed)

	wantCode(t, setCredentials(t, ownHandlers{b.Broker}, scramCredential(t, "sam", "secret", security.SHA256)), nil)
	sam := scram.Auth{User: "sam", Pass: "secret"}
	conn := b.dial(t).as(sam.AsSha256Mechanism()).as(sam.AsSha256Mechanism())
	conn.wantServed()
	conn.wantRefused(sam.AsSha512Mechanism(), kerr.UnsupportedSaslMechanism)
}

func TestBrokersLogInToEachOtherAgain(t *testing.T) {
	c := startCluster(t, 2, loginSettings(t, "SASL_PLAINTEXT", "connections.max.reauth.ms=1000", "replica.fetch.wait.max.ms=10")...)
	wantCode(t, createTopics(t, ownHandlers{c.controller().Broker}, topicSpec("orders", 1, 2))[0].ErrorCode, nil)
	eventually(t, "a second login on one connection", func() bool {
		peers := slices.Concat(logged(c[0], `msg="logged in".* peer=(\S+)`), logged(c[1], `msg="logged in".* peer=(\S+)`))
		slices.Sort(peers)
		return len(slices.Compact(slices.Clone(peers))) < len(peers)
	})
}

func TestAStrangerCannotStay(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	b := startBroker(t, loginSettings(t, "SASL_SSL", storeSettings(authority, securitytest.PEM, "millrace.authentication.timeout.ms=50")...)...)
	silent, halfHello := b.dial(t), b.dial(t)
	_, _ = halfHello.Write([]byte{0x16, 3, 1, 1, 0, 1}) // the broker may have hung up already
	silent.wantClosed()
	halfHello.wantClosed()
	b.awaitLog("authentication too slow")

	b = startLoginBroker(t, "millrace.authentication.timeout.ms=50")
	midway := b.dial(t)
	_, _ = midway.Write(framed(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})) // likewise
	if _, err := io.ReadAll(midway); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("a login that is begun and left holds its connection")
	}
}

func TestAStrangerCannotMakeTheBrokerHoldMuch(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	b := startBroker(t, loginSettings(t, "SASL_SSL", storeSettings(authority, securitytest.PEM)...)...)
	conn := b.dial(t).overTLS(authority.Client())
	wantCode(t, ask[*kmsg.SASLHandshakeResponse](t, conn, 1, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode, nil)
	conn.send([]byte{0, 0, 0x40, 1, 0, byte(kmsg.SASLAuthenticate), 0, 0})
	conn.wantClosed()
	b.awaitLog("16385 bytes before login")

	conn = b.dial(t).overTLS(authority.Client())
	conn.send(framed(slices.Repeat([]kmsg.Request{kmsg.NewPtrApiVersionsRequest()}, 100)...))
	b.awaitLog("more than 10 of them")

	// A hello that claims 64 KiB, in records of one byte each.
	hello := b.dial(t)
	for _, c := range []byte{1, 0, 0xff, 0xff} {
		hello.send([]byte{0x16, 3, 1, 0, 1, c})
	}
	_, _ = hello.Write(bytes.Repeat([]byte{0x16, 3, 1, 0, 1, 0}, 20000)) // the broker hangs up on it
	b.awaitLog("KiB of handshake")
}

func TestSCRAMCredentialRequests(t *testing.T) {
	b := startLoginBroker(t)
	admin := b.dial(t).as(plainLogin("ann"))
	good := scramCredential(t, "sam", "secret", security.SHA512)
	for want, spoil := range map[error]func(*upsertion){
		kerr.UnacceptableCredential:   func(u *upsertion) { u.Iterations = 100 },
		kerr.UnsupportedSaslMechanism: func(u *upsertion) { u.Mechanism = 3 },
		kerr.DuplicateResource:        func(*upsertion) {},
	} {
		bad := good
		spoil(&bad)
		wantCode(t, setCredentials(t, admin, good, bad), want)
	}
	describe := func(users ...kmsg.DescribeUserSCRAMCredentialsRequestUser) (described []string) {
		for _, r := range ask[*kmsg.DescribeUserSCRAMCredentialsResponse](t, admin, 0, &kmsg.DescribeUserSCRAMCredentialsRequest{Users: users}).Results {
			described = append(described, fmt.Sprint(r.User, " error ", r.ErrorCode))
			for _, info := range r.CredentialInfos {
				described = append(described, fmt.Sprint(security.SCRAM(info.Mechanism), info.Iterations))
			}
		}
		return described
	}
	wantEqual(t, "after the refusals", describe(kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: "sam"}), []string{"sam error 91"})
	wantCode(t, setCredentials(t, admin, good), nil)
	wantEqual(t, "all users", describe(), []string{"sam error 0", "SCRAM-SHA-512 4096"})

	b.stop()
	b.start()
	sam := scram.Auth{User: "sam", Pass: "secret"}.AsSha512Mechanism()
	b.dial(t).as(sam).wantServed()
	admin = b.dial(t).as(plainLogin("ann"))
	remove := &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "sam", Mechanism: int8(security.SHA512)}}}
	for _, want := range []error{nil, kerr.ResourceNotFound} {
		wantCode(t, ask[*kmsg.AlterUserSCRAMCredentialsResponse](t, admin, 0, remove).Results[0].ErrorCode, want)
	}
	b.dial(t).wantRefused(sam, kerr.SaslAuthenticationFailed)
}
