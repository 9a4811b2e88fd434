package znode

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace-broker/millrace/internal/store"
)

const tokensPath = "/delegation_token/tokens"

// TokenChanges holds the ids of the delegation tokens that have been written or deleted.
var TokenChanges = Feed{"/delegation_token/token_changes", "token_change_"}

// Token is a delegation token without its HMAC, which is never stored. Principals have the form User:name.
type Token struct {
	ID                         string
	Owner, Requester           string
	Renewers                   []string
	IssuedMs, ExpiresMs, MaxMs int64
	// PasswordUsers are those of the owner and the requester who had a password when the token was issued.
	// Kafka ignores them, and drops them when it renews the token.
	PasswordUsers []string
}

type tokenJSON struct {
	Version   int      `json:"version"`
	ID        string   `json:"tokenId"`
	Owner     string   `json:"owner"`
	Requester string   `json:"tokenRequester"` // From version 3.
	Renewers  []string `json:"renewers"`
	IssuedMs  int64    `json:"issueTimestamp"`
	ExpiresMs int64    `json:"expiryTimestamp"`
	MaxMs     int64    `json:"maxTimestamp"`

	PasswordUsers []string `json:"millrace_password_users,omitempty"`
}

const tokenVersion = 3

func tokenPath(id string) string { return tokensPath + "/" + id }

func (t Token) encode() []byte {
	return encodeJSON(tokenJSON{
		Version: tokenVersion, ID: t.ID, Owner: EscapeName(t.Owner), Requester: EscapeName(t.Requester),
		Renewers: mapNames(t.Renewers, EscapeName), PasswordUsers: mapNames(t.PasswordUsers, EscapeName),
		IssuedMs: t.IssuedMs, ExpiresMs: t.ExpiresMs, MaxMs: t.MaxMs,
	})
}

// mapNames never returns nil, as Kafka needs an array.
func mapNames(names []string, convert func(string) string) []string {
	converted := make([]string, len(names))
	for i, name := range names {
		converted[i] = convert(name)
	}
	return converted
}

func decodeToken(data []byte) (Token, error) {
	c, err := decodeJSON[tokenJSON](data)
	if err != nil {
		return Token{}, err
	}
	if c.Version < tokenVersion {
		c.Requester = c.Owner
	}
	t := Token{
		ID: c.ID, Owner: UnescapeName(c.Owner), Requester: UnescapeName(c.Requester),
		Renewers: mapNames(c.Renewers, UnescapeName), PasswordUsers: mapNames(c.PasswordUsers, UnescapeName),
		IssuedMs: c.IssuedMs, ExpiresMs: c.ExpiresMs, MaxMs: c.MaxMs,
	}
	if c.Version < 1 || c.Version > tokenVersion || t.ID == "" || !strings.Contains(t.Owner, ":") {
		return Token{}, malformed("not a token of version 1 to %d with an id and an owner", tokenVersion)
	}
	return t, nil
}

// TokenIDs lists the tokens, after creating the nodes that hold them.
func TokenIDs(ctx context.Context, s store.Store) ([]string, error) {
	if err := ensure(ctx, s, []string{tokensPath, TokenChanges.Root}); err != nil {
		return nil, fmt.Errorf("create %s: %w", tokensPath, err)
	}
	return Children(ctx, s, tokensPath)
}

// ReadTokens leaves out the tokens that do not exist, and returns an error in skipped for each malformed one.
func ReadTokens(ctx context.Context, s store.Store, ids []string) (tokens []Token, skipped []error, err error) {
	skipped, err = readEach(ctx, s, ids, tokenPath, func(id string, node store.Node) error {
		token, err := decodeToken(node.Data)
		if err == nil && token.ID != id {
			err = malformed("it holds another token")
		}
		if err == nil {
			tokens = append(tokens, token)
		}
		return err
	})
	return tokens, skipped, err
}

// CreateToken stores a token, and in the same transaction tells every broker.
func CreateToken(ctx context.Context, s store.Store, t Token) error {
	node, data := tokenPath(t.ID), t.encode()
	_, err := s.Multi(ctx, store.Create(node, data, store.Persistent), TokenChanges.Append([]byte(t.ID)))
	return confirm(ctx, s, err, node, data)
}

// ChangeToken calls change with the stored token, and again if another writer comes first. It then
// stores the token or deletes it, unless change fails. A missing token gives [store.ErrNoNode].
func ChangeToken(ctx context.Context, s store.Store, id string, change func(*Token) (keep bool, err error)) error {
	for {
		token, stat, err := read(ctx, s, tokenPath(id), decodeToken)
		if err != nil {
			return err
		}
		keep, err := change(&token)
		if err != nil {
			return err
		}
		op := store.Delete(tokenPath(id), stat.Version)
		if keep {
			op = store.Set(tokenPath(id), token.encode(), stat.Version)
		}
		_, err = s.Multi(ctx, op, TokenChanges.Append([]byte(id)))
		if !keep && errors.Is(err, store.ErrMaybeApplied) && errors.Is(err, store.ErrNoNode) {
			return nil
		}
		if !errors.Is(err, store.ErrBadVersion) {
			return err
		}
	}
}
