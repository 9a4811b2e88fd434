package oauth

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
)

func keysSavedFrom(tb testing.TB, p *oauthtest.Provider) []byte {
	tb.Helper()
	v := newValidator(tb, kafkaSettings(), p, nil)
	wantUser(tb, v, p.Sign("ann"), "ann")
	saved, err := SaveKeys(map[string]*Validator{"OUT": v})
	must(tb, err)
	return saved
}

func TestSavedKeysCountOnlyForTheirURLAndUntilAFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oauthtest.NewUnstarted(t)
		saved, old := keysSavedFrom(t, p), p.Sign("ann")
		if strings.Contains(string(saved), "hunter2") {
			t.Errorf("%s holds the URL's secret", saved)
		}
		restarted := func(s Settings, provider http.Handler) *Validator {
			v := newValidator(t, s, provider, nil)
			must(t, RestoreKeys(map[string]*Validator{"OUT": v}, saved))
			return v
		}
		began := time.Now()
		wantUser(t, restarted(kafkaSettings(), hanging), old, "ann")
		if waited := time.Since(began); waited > optionalWait {
			t.Errorf("a login has waited for %v", waited)
		}
		time.Sleep(fetchTimeout)

		p.Down(true)
		moved := kafkaSettings()
		moved.JWKSURL += "&realm=other"
		wantRefused(t, restarted(moved, p), old, "cannot be fetched")
		v := newValidator(t, kafkaSettings(), p, restarted(kafkaSettings(), p)) // as at a change of settings
		wantUser(t, v, old, "ann")
		wantRefused(t, v, p.SignWith(edKey(t, "forged"), p.Claims("ann")), "cannot be fetched")

		p.Rotate()
		p.Retire()
		p.Down(false)
		wantRefused(t, restarted(kafkaSettings(), p), old, "none of the provider's keys")
		refreshFor(t, 2*maxPause, v.Refresh)
		p.Down(true)
		wantRefused(t, v, old, "cannot be fetched")
	})
}

func FuzzSavedKeys(f *testing.F) {
	f.Add(keysSavedFrom(f, oauthtest.NewUnstarted(f)))
	f.Fuzz(func(t *testing.T, data []byte) {
		validators := map[string]*Validator{"OUT": newValidator(t, kafkaSettings(), hanging, nil)}
		_ = RestoreKeys(validators, data) // most are damaged
		if again, err := SaveKeys(validators); err != nil || again != nil && RestoreKeys(validators, again) != nil {
			t.Errorf("what was restored cannot be saved and restored again: %s, %v", again, err)
		}
	})
}
