package security

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// oneUser is ann with a SCRAM-SHA-256 credential.
type oneUser struct {
	Accounts
	credential Credential
}

func (u *oneUser) User(m SCRAM, name string) (Credential, bool) {
	return u.credential, m == SHA256 && name == "ann"
}

func passwordsOfAnn(t *testing.T) (*Passwords, *oneUser) {
	t.Helper()
	credential, err := SHA256.FromPassword("right", MinIterations)
	if err != nil {
		t.Fatal(err)
	}
	var listener atomic.Pointer[Listener]
	listener.Store(&Listener{mechanisms: []mechanism{{mechanismEntry: &mechanismEntry{name: SHA256.String()}}}})
	ann := &oneUser{credential: credential}
	return NewPasswords(&Listeners{byName: map[string]*atomic.Pointer[Listener]{"A": &listener}}, ann), ann
}

func TestAFloodOfPasswordsCostsLittleAndSparesKnownOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := passwordsOfAnn(t)
		if err := p.Check(t.Context(), "ann", "right"); err != nil {
			t.Fatal(err)
		}
		var (
			flood   sync.WaitGroup
			derived atomic.Int32
		)
		for i := range 500 {
			flood.Go(func() {
				switch err := p.Check(t.Context(), []string{"ann", "nobody"}[i%2], strconv.Itoa(i)); {
				case err == nil:
					t.Error("a wrong password has passed")
				case !errors.Is(err, ErrBusy):
					derived.Add(1)
				}
			})
		}
		synctest.Wait()
		began := time.Now()
		if err := p.Check(t.Context(), "ann", "right"); err != nil || time.Since(began) > 0 {
			t.Errorf("the right password got %v after %v", err, time.Since(began))
		}
		flood.Wait()
		if most := derivationsPerSecond * (1 + int32(maxDerivationWait.Seconds())); derived.Load() > most {
			t.Errorf("%d keys were derived, want %d at most", derived.Load(), most)
		}
	})
}

func TestACredentialWithTooManyIterationsIsNotDerived(t *testing.T) {
	p, ann := passwordsOfAnn(t)
	var err error
	if ann.credential, err = SHA256.FromPassword("right", MaxIterations+1); err != nil {
		t.Fatal(err)
	}
	if p.Check(t.Context(), "ann", "right") == nil {
		t.Error("it was derived")
	}
}
