package oauth

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
)

func tokenOf(tb testing.TB, l *Login) string {
	tb.Helper()
	_, message, err := l.Authenticate(tb.Context(), "")
	must(tb, err)
	token, _, err := ParseMessage(string(message))
	must(tb, err)
	return token
}

func TestATokenIsRenewedEarlyAndKeptWhileTheProviderIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oauthtest.NewUnstarted(t)
		p.SetLifetime(100 * time.Second)
		l := newLogin(t, kafkaSettings(), p, nil)
		first := tokenOf(t, l)
		wantRequests := func(after time.Duration, want int) {
			t.Helper()
			refreshFor(t, after, l.Refresh)
			if _, got := p.Requests(); got != want {
				t.Fatalf("%d tokens have been asked for, want %d", got, want)
			}
		}
		wantRequests(80*time.Second, 1)
		wantRequests(time.Second, 2)
		second := tokenOf(t, l)

		p.Down(true)
		refreshFor(t, 95*time.Second, l.Refresh)
		changed := kafkaSettings()
		changed.Options["clientSecret"] = "hunter2"
		if second == first || tokenOf(t, l) != second || tokenOf(t, newLogin(t, changed, p, l)) != second {
			t.Error("the second token is not in use")
		}
		time.Sleep(10 * time.Second)
		_, _, err := l.Authenticate(t.Context(), "")
		wantError(t, err, "get a token from http://127.0.0.1/token: status 503")
		p.Down(false)
		wantUser(t, newValidator(t, kafkaSettings(), p, nil), tokenOf(t, l), "ann")
	})
}

func TestACommandRenewsItsTokenWhenItLogsIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oauthtest.NewUnstarted(t)
		l := newLogin(t, strimziSettings(), p, nil)
		first := tokenOf(t, l)
		time.Sleep(50 * time.Minute)
		second := tokenOf(t, l)
		time.Sleep(50 * time.Minute)
		if second == first || tokenOf(t, newLogin(t, strimziSettings(), hanging, l)) != second {
			t.Error("the second token is not in use")
		}
		time.Sleep(fetchTimeout) // for the fetch that hangs
	})
}

func TestHowATokenIsAskedFor(t *testing.T) {
	kafka := kafkaSettings()
	kafka.Options = Options{"clientId": "a b", "clientSecret": "c+d", "scope": "read write", "extension_cluster": "one"}
	strimzi := strimziSettings(clientID+"=a b", clientSecret+"=c+d", audience+"=kafka", extensionPrefix+"cluster=one")
	for want, s := range map[string]Settings{
		"a b:c+d grant_type=client_credentials&scope=read+write": kafka,
		"a+b:c%2Bd audience=kafka&grant_type=client_credentials": strimzi,
	} {
		l := newLogin(t, s, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			id, secret, _ := r.BasicAuth()
			if err := r.ParseForm(); err != nil || id+":"+secret+" "+r.PostForm.Encode() != want {
				t.Errorf("got %s:%s %v, %v; want %s", id, secret, r.PostForm, err, want)
			}
			_, _ = fmt.Fprint(w, `{"access_token":"opaque","expires_in":"60"}`)
		}), nil)
		if _, message, err := l.Authenticate(t.Context(), ""); string(message) != "n,,\x01auth=Bearer opaque\x01cluster=one\x01\x01" {
			t.Errorf("got %q, %v", message, err)
		}
	}
}

func TestARefusalOfTheProviderIsNotQuoted(t *testing.T) {
	for reply, want := range map[string]string{
		`{"error":"invalid_client","error_description":"hunter2 is wrong"}`: "status 401 (invalid_client)",
		`{"error":"hunter2"}`: "status 401",
	} {
		refuse := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, reply, http.StatusUnauthorized) })
		_, _, err := newLogin(t, kafkaSettings(), refuse, nil).Authenticate(t.Context(), "")
		wantError(t, err, want)
	}
}

func TestATokenInAFileIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, path := oauthtest.NewUnstarted(t), filepath.Join(t.TempDir(), "token")
		kafka := kafkaSettings()
		kafka.TokenURL, kafka.Options = "file:"+path, nil
		for _, s := range []Settings{kafka, {Options: Options{accessTokenFile: path}}} {
			l, err := NewLogin(s, nil)
			must(t, err)
			for range 2 {
				token := p.Sign("ann")
				must(t, os.WriteFile(path, []byte(token+"\n"), 0o600))
				if tokenOf(t, l) != token {
					t.Error("the token is not the file's")
				}
				time.Sleep(2 * time.Hour)
			}
			_, _, err = l.Authenticate(t.Context(), "")
			wantError(t, err, "expired at")
		}
	})
}

func FuzzTokenReply(f *testing.F) {
	f.Add([]byte(`{"access_token":"a.b.c","expires_in":300,"error":"invalid_scope"}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		if code := errorCode(reply); len(code) > 30 {
			t.Errorf("%q is quoted", code)
		}
		text, lifetime, _ := parseTokenReply(reply)
		token, err := newAccessToken(text, lifetime)
		if err != nil {
			return
		}
		sent, _, _ := ParseMessage("n,,\x01auth=Bearer " + token.text + "\x01\x01")
		if sent != text || token.expiry.Before(token.renewAt) {
			t.Errorf("%q gives %+v", reply, token)
		}
	})
}

func TestARefusedTokenIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oauthtest.NewUnstarted(t)
		p.SetLifetime(time.Hour)
		l := newLogin(t, kafkaSettings(), p, nil)
		session, _, err := l.Authenticate(t.Context(), "")
		must(t, err)
		p.Rotate()
		p.Retire()
		_, _, err = session.Challenge([]byte(Refusal))
		must(t, err)
		refreshFor(t, 3*time.Second, l.Refresh)
		wantUser(t, newValidator(t, kafkaSettings(), p, nil), tokenOf(t, l), "ann")
	})
}

// A test cannot set the clock. But a time with a monotonic reading would not notice if it were set.
func TestATokensTimesFollowTheWallClock(t *testing.T) {
	token, err := newAccessToken(oauthtest.NewUnstarted(t).Sign("ann"), assumedLifetime)
	must(t, err)
	for _, at := range []time.Time{token.renewAt, token.expiry} {
		if at.String() != at.Round(0).String() {
			t.Errorf("%v has a monotonic reading", at)
		}
	}
}
