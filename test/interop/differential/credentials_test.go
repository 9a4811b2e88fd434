//go:build integration

package differential

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

var credentialScenarios = []scenario{
	{"login", []kmsg.Key{kmsg.SASLAuthenticate}, playLogin},
	{"scram", nil, playScramUsers},
	{"tokens", []kmsg.Key{kmsg.CreateDelegationToken, kmsg.RenewDelegationToken, kmsg.ExpireDelegationToken, kmsg.DescribeDelegationToken}, playTokens},
}

const (
	password        = "secret"
	scramSHA256     = 1
	scramIterations = 4096
	hourMs          = int64(time.Hour / time.Millisecond)
)

func plainLogin(user string) *kmsg.SASLAuthenticateRequest {
	return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00" + password)}
}

// as returns a connection that logs in whenever it dials.
func (s *script) as(user string) *conn {
	c := s.dial(s.saslAddr)
	c.login = func(c *conn) {
		c.must(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
		c.must(plainLogin(user))
	}
	return c
}

// askLogin compares the outcome of logging in with SCRAM, though not the nonces on the way.
func (s *script) askLogin(label string, auth scram.Auth) *conn {
	c := s.dial(s.saslAddr)
	c.must(&kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-256"})
	session, message, err := auth.AsSha256Mechanism().Authenticate(s.t.Context(), c.addr)
	for done := false; !done; {
		harness.Check(s.t, err)
		resp := c.ask(label, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message})
		if !succeeded(resp) {
			break
		}
		done, message, err = session.Challenge(resp.(*kmsg.SASLAuthenticateResponse).SASLAuthBytes)
	}
	harness.Check(s.t, err)
	return c
}

func playLogin(c *conn) {
	for version := range c.newest[kmsg.SASLHandshake] + 1 {
		c.variation = fmt.Sprint("handshake v", version)
		for _, mechanism := range []string{"PLAIN", "plain", "SCRAM-SHA-512", ""} {
			c.dial(c.saslAddr).askAsIs(mechanism, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism})
		}
		c.askAsIs("on a plaintext listener", &kmsg.SASLHandshakeRequest{Version: version, Mechanism: "PLAIN"})
	}
	c.variation = ""
	c.ask("on a plaintext listener", plainLogin("alice"))
	c.dial(c.saslAddr).ask("before the handshake", plainLogin("alice"))
	c.dial(c.saslAddr).ask("before the handshake", metadata())
	c.as("alice").ask("after logging in", plainLogin("alice"))

	greeted := func() *conn {
		other := c.dial(c.saslAddr)
		other.must(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
		return other
	}
	greeted().ask("before logging in", metadata())
	greeted().ask("twice", &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	c.vary(values{"SASLAuthBytes": {
		"", "alice", "\x00alice\x00wrong", "\x00nobody\x00secret", "\x00\x00secret", "\x00alice\x00",
		"alice\x00alice\x00secret", "bob\x00alice\x00secret", "\x00alice\x00secret\x00",
	}}, func(try try) {
		c.hangUp()
		c.addr = c.saslAddr
		c.must(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
		try(plainLogin("alice"))
		c.ask("the outcome", metadata())
	})

	bare := c.dial(c.saslAddr)
	bare.askAsIs("for bare tokens", &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	bare.writeFrame(plainLogin("alice").SASLAuthBytes)
	bare.readFrame("a bare token")
	bare.ask("after a bare token", metadata())
}

func (s *script) setScramUser(name string) *kmsg.AlterUserSCRAMCredentialsRequest {
	salt := []byte("salt")
	salted, err := pbkdf2.Key(sha256.New, password, salt, scramIterations, sha256.Size)
	harness.Check(s.t, err)
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: name, Mechanism: scramSHA256, Iterations: scramIterations, Salt: salt, SaltedPassword: salted},
	}}
}

func deleteScramUser(name string) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: name, Mechanism: scramSHA256}}}
}

func describeScramUsers(name string) *kmsg.DescribeUserSCRAMCredentialsRequest {
	return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: name}}}
}

func playScramUsers(c *conn) {
	name := c.newName() + " ,=/"
	both := c.setScramUser(name)
	c.must(both)
	both.Deletions = deleteScramUser(name).Deletions
	c.ask("sets and deletes", both)
	c.varyAlone(nil, describeScramUsers(name))

	special := values{"Name": {""}, "Mechanism": {-1, 0, 2, 3}, "Iterations": {-1, 0, 4095, 16384, 16385}}
	c.vary(special, func(try try) {
		name := c.newName()
		try(c.setScramUser(name))
		c.ask("the outcome", describeScramUsers(name))
	})
	c.vary(special, func(try try) {
		name := c.newName()
		c.must(c.setScramUser(name))
		try(deleteScramUser(name))
		c.ask("the outcome", describeScramUsers(name))
	})

	harness.Eventually(c.t, "the user to be known", func() error { // Kafka learns of it from a notification
		defer func(kept int) { c.steps = c.steps[:kept] }(len(c.steps))
		if c.askLogin("", scram.Auth{User: name, Pass: password}).exchange(metadata()) == nil {
			return fmt.Errorf("%s refuses the login", c.cluster.name)
		}
		return nil
	})
	c.askLogin("the right password", scram.Auth{User: name, Pass: password})
	c.askLogin("a wrong password", scram.Auth{User: name, Pass: "wrong"})
	c.askLogin("an unknown user", scram.Auth{User: unknownName, Pass: password})
}

func createToken() *kmsg.CreateDelegationTokenRequest {
	return &kmsg.CreateDelegationTokenRequest{
		MaxLifetimeMillis: 48 * hourMs, Renewers: []kmsg.CreateDelegationTokenRequestRenewer{{PrincipalType: "User", PrincipalName: "carol"}},
	}
}

func renewToken(hmac []byte) *kmsg.RenewDelegationTokenRequest {
	return &kmsg.RenewDelegationTokenRequest{HMAC: hmac, RenewTimeMillis: 30 * hourMs}
}

func expireToken(hmac []byte) *kmsg.ExpireDelegationTokenRequest {
	return &kmsg.ExpireDelegationTokenRequest{HMAC: hmac, ExpiryPeriodMillis: 2 * hourMs}
}

func describeTokens(owner string) *kmsg.DescribeDelegationTokenRequest {
	return &kmsg.DescribeDelegationTokenRequest{Owners: []kmsg.DescribeDelegationTokenRequestOwner{{PrincipalType: "User", PrincipalName: owner}}}
}

func playTokens(c *conn) {
	alice, bob := c.as("alice"), c.as("bob")
	issue := func() *kmsg.CreateDelegationTokenResponse {
		return alice.must(createToken()).(*kmsg.CreateDelegationTokenResponse)
	}
	periods := []any{-1, 3 * hourMs, 1000 * hourMs, math.MaxInt64}
	special := values{"MaxLifetimeMillis": append(periods, 0), "RenewTimeMillis": periods, "ExpiryPeriodMillis": periods}
	alice.varyAlone(special, createToken())
	alice.varyAlone(special, renewToken(issue().HMAC))
	alice.vary(special, func(try try) { try(expireToken(issue().HMAC)) })
	alice.varyAlone(nil, describeTokens("alice"))

	token := issue()
	forBob := createToken()
	forBob.OwnerPrincipalType, forBob.OwnerPrincipalName = new("User"), new("bob")
	alice.ask("for another", forBob)
	holder := c.askLogin("with a token", scram.Auth{User: token.TokenID, Pass: base64.StdEncoding.EncodeToString(token.HMAC), IsToken: true})
	holder.ask("by a token's holder", createToken())
	for _, req := range []kmsg.Request{renewToken(token.HMAC), expireToken(token.HMAC), describeTokens("alice")} {
		bob.ask("by a stranger", req)
		holder.ask("by a token's holder", req)
		c.ask("on a plaintext listener", req)
	}
}
