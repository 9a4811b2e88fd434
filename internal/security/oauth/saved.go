package oauth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"
)

// savedKeys is a JWKS that says where it is from.
type savedKeys struct {
	Source string `json:"url_sha256"` // the URL's query may hold a secret
	Keys   keySet `json:"keys"`
}

func (e *endpoint) digest() string {
	sum := sha256.Sum256([]byte(e.url.String()))
	return hex.EncodeToString(sum[:])
}

// SaveKeys returns the last good keys of the named validators for [RestoreKeys], or nil if they have none.
// Keys from a file need no copy.
func SaveKeys(validators map[string]*Validator) ([]byte, error) {
	all := map[string]savedKeys{}
	for name, v := range validators {
		keys, _ := v.keys.peek()
		if keys == nil {
			keys = v.saved
		}
		if keys != nil && !v.source.isFile() {
			all[name] = savedKeys{v.source.digest(), *keys}
		}
	}
	if len(all) == 0 {
		return nil, nil
	}
	return json.Marshal(all)
}

// RestoreKeys gives each validator the keys that were saved under its name, if they are from its URL. They count until
// its first fetch succeeds. The validators must not be in use yet.
func RestoreKeys(validators map[string]*Validator, data []byte) (failures error) {
	var all map[string]json.RawMessage
	if json.Unmarshal(data, &all) != nil {
		return errors.New("it is no JSON object")
	}
	for name, v := range validators {
		var origin struct {
			Source string `json:"url_sha256"`
		}
		if json.Unmarshal(all[name], &origin) != nil || origin.Source != v.source.digest() {
			continue
		}
		if keys, err := parseKeySet(all[name], v.anyKeyUse); err != nil {
			failures = errors.Join(failures, fmt.Errorf("the entry of %s: %w", name, err))
		} else {
			v.saved = &keys
		}
	}
	return failures
}

// savedKeyVerifies lets the provider speak first, so that a restart does not bring back a key that it has withdrawn.
func (v *Validator) savedKeyVerifies(ctx context.Context, token *jose.JSONWebSignature) bool {
	if v.saved == nil {
		return false
	}
	fetched, failing := v.keys.peek()
	if fetched == nil && !failing {
		brief, cancel := context.WithTimeout(ctx, optionalWait)
		defer cancel()
		fetched, _ = v.keys.await(brief, func(*keySet) bool { return true }) // Refresh reports a failure
	}
	return fetched == nil && v.saved.verifies(token)
}
