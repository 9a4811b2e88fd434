package node

import (
	"crypto/tls"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

// visitor asks a broker's HTTP listener. Its zero fields mean no login, the listener's address, and no TLS.
type visitor struct {
	broker         *testBroker
	user, password string
	token          string
	host           string
	tls            *tls.Config
}

func (v visitor) get(path string) (status int, body string) {
	tb := v.broker.t
	tb.Helper()
	scheme := "http://"
	if v.tls != nil {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(tb.Context(), http.MethodGet, scheme+v.broker.HTTPAddr()+path, nil)
	must(tb, err)
	request.Host = v.host
	if v.token != "" {
		request.Header.Set("Authorization", "Bearer "+v.token)
	}
	if v.user != "" {
		request.SetBasicAuth(v.user, v.password)
	}
	response, err := (&http.Transport{TLSClientConfig: v.tls, DisableKeepAlives: true}).RoundTrip(request)
	must(tb, err)
	defer func() { must(tb, response.Body.Close()) }()
	text, err := io.ReadAll(response.Body)
	must(tb, err)
	return response.StatusCode, string(text)
}

func (v visitor) wantStatus(path string, want int) {
	v.broker.t.Helper()
	status, _ := v.get(path)
	wantEqual(v.broker.t, "status of "+path+" for "+v.user, status, want)
}

// await waits until the answer holds all of parts.
func (v visitor) await(path string, parts ...string) {
	v.broker.t.Helper()
	for _, part := range parts {
		eventually(v.broker.t, path+" to hold "+part, func() bool {
			_, body := v.get(path)
			return strings.Contains(body, part)
		})
	}
}

// wantNowhere asks every route for the names.
func (v visitor) wantNowhere(names ...string) {
	v.broker.t.Helper()
	for _, path := range []string{
		"/metrics", "/healthz", "/readyz?in-sync", "/data/status", "/data/overview", "/data/topics", "/data/groups?sort=lag",
		"/data/topic?topic=menu", "/data/topic?topic=salaries", "/data/group?id=waiters", "/data/group?id=payroll",
		"/data/partition?topic=menu&index=0", "/data/partition?topic=salaries&index=0",
	} {
		_, body := v.get(path)
		for _, name := range names {
			if strings.Contains(body, name) {
				v.broker.t.Errorf("%s shows %q to %q under the host %q", path, name, v.user, v.host)
			}
		}
	}
}

// addSecrets has two groups lag in two topics each: by 2 records and an hour in menu, by 3 and two hours in salaries.
func (b *testBroker) addSecrets() {
	b.t.Helper()
	b.createTopic("menu", 1)
	b.createTopic("salaries", 1)
	b.produceAged("menu", 0, time.Hour, 0)
	b.produceAged("salaries", 0, 2*time.Hour, 0, 0)
	testCluster{b}.groupCoordinator("")
	for _, group := range []string{"waiters", "payroll"} {
		b.groupClient(group, "menu", "salaries").enter().commit("menu", 0)
	}
}

// startGuardedHTTP runs a broker on which User:ANONYMOUS may do nothing, and alice may describe menu and waiters.
func startGuardedHTTP(t *testing.T, settings ...string) (anonymous, alice visitor) {
	t.Helper()
	b := startBroker(t, slices.Concat(guardedSettings, []string{
		withHTTP, "millrace.http.profiling=true", "offsets.topic.num.partitions=1", "super.users=User:bob",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512", "listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config=" +
			"org.apache.kafka.common.security.scram.ScramLoginModule required;",
	}, settings)...)
	var setup []right
	for _, kind := range []kmsg.ACLResourceType{kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup} {
		setup = append(setup, grantedTo("User:ANONYMOUS", rightTo(kmsg.ACLOperationAll, kind, "*")))
	}
	b.grantOnly(setup...)
	b.addSecrets()
	b.grantOnly(rightToDescribe("menu"), rightTo(kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, "waiters"))
	return visitor{broker: b}, visitor{broker: b, user: "alice", password: "alice"}
}

func rightToDescribe(name string) right {
	return rightTo(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, name)
}

func grantedTo(principal string, r right) right {
	r.Principal = principal
	return r
}

// clusterDetails are what takes Describe on the cluster.
func (b *testBroker) clusterDetails() []string {
	return []string{b.dir, b.clusterID, b.Addr(), "PLAINTEXT"}
}

func TestHTTPShowsWhatItsCallerMayDescribe(t *testing.T) {
	anonymous, alice := startGuardedHTTP(t)
	b := alice.broker
	anonymous.wantNowhere(append(b.clusterDetails(), "menu", "salaries", "waiters", "payroll", "__consumer_offsets")...)
	alice.wantNowhere(append(b.clusterDetails(), "salaries", "payroll")...)
	if t.Failed() {
		return
	}
	alice.await("/metrics", `kafka_log_log_size{topic="menu",partition="0"}`, `bytesin_total{topic="menu"}`,
		"\nmillrace_group_lag_records{group=\"waiters\"} 2\n", "\nmillrace_group_lag_records 5\n")
	alice.await("/data/topics", `"name":"menu"`, `"total":1,`)
	alice.await("/data/groups?sort=lag", `"id":"waiters"`, `"lag":2,`, `"total":1,`)
	alice.await("/data/partition?topic=menu&index=0", `"id":"waiters"`)

	// What is hidden cannot be told from what does not exist.
	for hidden, absent := range map[string]string{
		"topic?topic=salaries": "topic?topic=x", "group?id=payroll": "group?id=x",
		"partition?index=0&topic=salaries": "partition?index=0&topic=x", "topics?q=sal": "topics?q=x", "groups?q=pay": "groups?q=x",
	} {
		_, got := alice.get("/data/" + hidden)
		_, want := alice.get("/data/" + absent)
		wantEqual(t, hidden, got, want)
	}

	root := visitor{broker: b, user: "bob", password: "bob"}
	root.await("/metrics", b.dir, `listener="PLAINTEXT"`, `topic="salaries"`, "\nmillrace_group_lag_records{group=\"payroll\"} 5\n")
	root.await("/data/status", b.clusterID)
	root.await("/data/overview", b.Addr())
	root.wantNowhere("\nmillrace_group_lag_records ")
	for v, want := range map[visitor]int{anonymous: http.StatusUnauthorized, alice: http.StatusForbidden, root: http.StatusOK} {
		v.wantStatus("/debug/pprof/goroutine", want)
	}
}

func TestHTTPFollowsTheACLsOfAnonymousAndItsAddress(t *testing.T) {
	anonymous, _ := startGuardedHTTP(t)
	here, elsewhere := grantedTo("User:ANONYMOUS", rightToDescribe("menu")), grantedTo("User:ANONYMOUS", rightToDescribe("salaries"))
	here.Host, elsewhere.Host = "127.0.0.1", "192.0.2.1"
	anonymous.broker.grantOnly(here, elsewhere)
	anonymous.await("/metrics", `topic="menu"`)
	anonymous.wantNowhere("salaries")
	anonymous.host = "rebound.test"
	anonymous.wantNowhere("menu")
}

func TestAlertsNeedNoNames(t *testing.T) {
	anonymous, _ := startGuardedHTTP(t)
	b := anonymous.broker
	b.pretendQuorum()
	b.awaitAtLeast("millrace_group_lag_seconds", (2 * time.Hour).Seconds())
	s := b.awaitMetrics(series{
		"millrace_group_lag_records": 5, "millrace_group_lag_unknown_partitions": 0, `millrace_groups{state="Stable"}`: 2,
		replicaMetric + "partitioncount": 3, `kafka_log_logmanager_logdirectoryoffline{logDirectory="#1"}`: 0,
	})
	for _, use := range metricName.FindAllStringSubmatch(readText(t, alertRules), -1) {
		if s.family(use[1]).series == 0 {
			t.Errorf("an alert needs %s, of which a stranger gets no series", use[1])
		}
	}
	anonymous.await("/data/overview", `"partitions":3,`, `"topics":3`)
}

func TestTheGroupWithoutANameSharesNoSeries(t *testing.T) {
	b := startGroupBroker(t, withHTTP, "millrace.metrics.max.series=1")
	mustProduce(t, b.connect(), "a", 0, "x", "y")
	b.groupClient("").commit("a", 0)
	b.groupClient("g").commit("a", 1)
	b.awaitMetrics(series{"millrace_group_lag_records": 2, `millrace_group_lag_records{group=""}`: noSeries})
}

func TestGroupsBeyondTheLimitOnSeriesStillRaiseAlerts(t *testing.T) {
	b := startBroker(t, withHTTP, "millrace.metrics.max.series=0")
	b.addSecrets()
	b.awaitAtLeast("millrace_group_lag_seconds", (2 * time.Hour).Seconds())
}

func TestNamesNeedAKnownHostWithoutAnAuthorizer(t *testing.T) {
	b := startBroker(t, withHTTP, "millrace.http.profiling=true", "millrace.console.hosts=known.test")
	b.addSecrets()
	stranger := visitor{broker: b, host: "rebound.test"}
	stranger.wantNowhere(append(b.clusterDetails(), "menu", "salaries", "waiters", "payroll")...)
	stranger.wantStatus("/debug/pprof/goroutine", http.StatusForbidden)
	if t.Failed() {
		return
	}
	stranger.await("/metrics", "\nmillrace_group_lag_records 5\n")

	// The login is that of a proxy in front.
	visitor{broker: b, host: "known.test", user: "proxy", password: "x"}.await("/metrics", `topic="salaries"`, b.dir)
}

func TestHTTPLoginsEndWithTheirPasswords(t *testing.T) {
	anonymous, alice := startGuardedHTTP(t, "password.encoder.secret=secret")
	b := alice.broker
	b.grantOnly(grantedTo("User:*", rightToDescribe("menu")))
	anonymous.wantStatus("/login", http.StatusUnauthorized)
	alice.wantStatus("/login", http.StatusSeeOther)

	carol := visitor{broker: b, user: "carol", password: "first", host: "any.test"}
	carol.wantStatus("/metrics", http.StatusUnauthorized)
	carol.wantStatus("/readyz", http.StatusOK)
	wantCode(t, setCredentials(t, b.handlers, scramCredential(t, "carol", "first", security.SHA512)), nil)
	carol.await("/metrics", `topic="menu"`)

	wantCode(t, setCredentials(t, b.handlers, scramCredential(t, "carol", "second", security.SHA512)), nil)
	carol.wantStatus("/metrics", http.StatusUnauthorized)
	carol.password = "second"
	carol.wantStatus("/metrics", http.StatusOK)

	// No listener takes the mechanism that is left to her.
	wantCode(t, setCredentials(t, b.handlers, scramCredential(t, "carol", "second", security.SHA256)), nil)
	ask[*kmsg.AlterUserSCRAMCredentialsResponse](t, b.handlers, 0, &kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "carol", Mechanism: int8(security.SHA512)}},
	})
	carol.wantStatus("/metrics", http.StatusUnauthorized)

	mustEdit(t, b.handlers, b.itself(), "listener.name.sasl_plaintext.plain.sasl.jaas.config="+
		`org.apache.kafka.common.security.plain.PlainLoginModule required user_bob="bob";`)
	alice.wantStatus("/data/topics", http.StatusUnauthorized)
	if log := b.logged.String(); strings.Contains(log, "second") || !strings.Contains(log, "HTTP login failed") {
		t.Error("the log holds a password, or tells of no failed login")
	}
}

func TestHTTPSpeaksTLSBesidePlainHealthChecks(t *testing.T) {
	first, second := securitytest.NewAuthority(t), securitytest.NewAuthority(t)
	anonymous, alice := startGuardedHTTP(t,
		storeSettings(first, securitytest.PKCS12, "millrace.http.ssl.enable=true", "ssl.client.auth=required")...)
	alice.tls = first.Client()
	alice.await("/metrics", `topic="menu"`)
	alice.wantStatus("/readyz", http.StatusOK)
	anonymous.wantStatus("/readyz", http.StatusOK)

	b := alice.broker
	mustEdit(t, b.handlers, b.itself(), "listener.name.https.ssl.keystore.location="+second.Issue("broker").KeyStore(securitytest.PKCS12))
	alice.tls = second.Client()
	alice.await("/data/topics", `"name":"menu"`)
}

func TestHTTPSSettingsThatCannotWork(t *testing.T) {
	for want, settings := range map[string][]string{
		"listener HTTPS: TLS needs a certificate": nil,
		"takes no client certificates":            {"listener.name.https.ssl.client.auth=required"},
		"give that listener another name": {
			"listeners=PLAINTEXT://127.0.0.1:0,HTTPS://127.0.0.1:0", "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,HTTPS:PLAINTEXT",
		},
	} {
		err := newBroker(t, append(settings, withHTTP, "millrace.http.ssl.enable=true")...).tryStart()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
