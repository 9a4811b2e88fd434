package account

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// findOrphans marks the tokens whose owner or requester, both of whom know the HMAC, has been deleted since the last
// call. It goes by the change, because a principal that is known only by its certificate never counts as a user.
func (t *Tokens) findOrphans() {
	t.mu.Lock()
	defer t.mu.Unlock()
	users, orphans := map[string]bool{}, map[string]bool{}
	for id, token := range t.byID {
		for _, principal := range []string{token.Owner, token.Requester} {
			if _, asked := users[principal]; !asked {
				users[principal] = t.isUser(principal)
			}
			if t.orphans[id] || t.wasUser[principal] && !users[principal] {
				orphans[id] = true
			}
		}
	}
	t.wasUser, t.orphans = users, orphans
}

// lacksUser reports whether a token was issued to a user who is unknown here, as after a restart that removed the user.
// Such a token is refused but not deleted, because this broker may merely have yet to learn of a new user.
func (t *Tokens) lacksUser(token *Token) bool {
	return slices.ContainsFunc(token.PasswordUsers, func(principal string) bool { return !t.isUser(principal) })
}

// DeleteOrphans deletes the tokens of deleted users from the store. This broker refuses them already.
func (t *Tokens) DeleteOrphans(ctx context.Context) {
	t.mu.RLock()
	ids := slices.Collect(maps.Keys(t.orphans))
	t.mu.RUnlock()
	for _, id := range ids {
		switch err := znode.ChangeToken(ctx, t.store, id, func(*znode.Token) (bool, error) { return false, nil }); {
		case err == nil:
			t.log.Info("deleted the delegation token of a deleted user", "token", id)
		case ctx.Err() != nil:
			return
		case !errors.Is(err, store.ErrNoNode): // every broker tries
			t.log.Warn("cannot delete the delegation token of a deleted user; will try again", "token", id, "error", err)
		}
	}
}
