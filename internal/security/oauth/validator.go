package oauth

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrNoKeys says that a token could not be judged, so its bearer should try again.
var ErrNoKeys = errors.New("the token's key is not known, and the provider's keys cannot be fetched")

// Grant is what a valid token says.
type Grant struct {
	User string
	// Expiry may have passed, by no more than the clock skew that is allowed.
	Expiry time.Time
}

// Expired returns an error if the grant has ended.
func (g Grant) Expired() error {
	if time.Now().Before(g.Expiry) {
		return nil
	}
	return errExpired(g.Expiry)
}

// Validator judges tokens.
type Validator struct {
	rules
	source        *endpoint
	refreshPeriod time.Duration
	anyKeyUse     bool
	keys          cache[keySet]
	saved         *keySet // from before the restart; may be nil
}

// NewValidator returns a validator that starts with the keys of previous, if that is not nil and has the same source.
func NewValidator(s Settings, previous *Validator) (*Validator, error) {
	v, err := s.validator()
	if err != nil {
		return nil, err
	}
	v.keys.fetch = v.fetchKeys
	if previous != nil && previous.source.url == v.source.url && previous.anyKeyUse == v.anyKeyUse {
		v.keys.inherit(&previous.keys)
		v.saved = previous.saved
	}
	return v, nil
}

func (v *Validator) fetchKeys(ctx context.Context) (*keySet, time.Time, error) {
	var keys keySet
	data, err := v.source.get(ctx)
	if err == nil {
		keys, err = parseKeySet(data, v.anyKeyUse)
	}
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("get the keys from %s: %w", v.source, err)
	}
	return &keys, time.Now().Add(v.refreshPeriod), nil
}

// Validate returns what a token grants. If none of the keys has signed it, it waits for them to be fetched again.
func (v *Validator) Validate(ctx context.Context, text string) (Grant, error) {
	token, claims, err := parseToken(text)
	if err != nil {
		return Grant{}, err
	}
	// The claims come first, so that a token for somebody else costs neither a signature check nor a fetch.
	grant, err := v.check(claims, time.Now())
	if err != nil {
		return Grant{}, err
	}
	if v.savedKeyVerifies(ctx, token) {
		return grant, nil
	}
	signers, err := v.keys.await(ctx, func(keys *keySet) bool { return keys.verifies(token) })
	if signers != nil {
		return grant, nil
	}
	id := token.Signatures[0].Header.KeyID
	switch keys, _ := v.keys.peek(); {
	case keys.has(id):
		return Grant{}, fmt.Errorf("the token's signature is not that of key %.100q", id)
	case err != nil:
		return Grant{}, fmt.Errorf("%w: %w", ErrNoKeys, err)
	}
	return Grant{}, fmt.Errorf("the token is signed by none of the provider's keys; it names %.100q", id)
}

// Refresh starts to fetch the keys if that is due. It returns the failure of an earlier fetch, once.
func (v *Validator) Refresh(ctx context.Context) error { return v.keys.refresh(ctx) }

// Probe fetches the keys, and returns their number.
func (v *Validator) Probe(ctx context.Context) (int, error) {
	keys, _, err := v.fetchKeys(ctx)
	if err != nil {
		return 0, err
	}
	return len(*keys), nil
}

// Source returns where the keys come from.
func (v *Validator) Source() string { return v.source.String() }

// Expects returns the issuer and the audiences that tokens are checked for. Each is empty if it is waived.
func (v *Validator) Expects() (issuer string, audiences []string) { return v.issuer, v.audiences }
