package api

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// credentialChange sets a credential or, without one, deletes it.
type credentialChange struct {
	mechanism security.SCRAM
	set       *kmsg.AlterUserSCRAMCredentialsRequestUpsertion
}

func (s *Server) alterSCRAMCredentials(c *call, req *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	byUser := map[string][]credentialChange{}
	for _, d := range req.Deletions {
		byUser[d.Name] = append(byUser[d.Name], credentialChange{mechanism: security.SCRAM(d.Mechanism)})
	}
	for _, u := range req.Upsertions {
		byUser[u.Name] = append(byUser[u.Name], credentialChange{security.SCRAM(u.Mechanism), &u})
	}
	var refusal error = kerr.NotController
	if s.Controller.Active() {
		refusal = s.authorizeCluster(c, kmsg.ACLOperationAlter)
	}
	resp := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for _, user := range slices.Sorted(maps.Keys(byUser)) {
		err := cmp.Or(refusal, checkCredentialChanges(user, byUser[user]))
		if err == nil {
			err = s.changeCredentials(c, user, byUser[user])
		}
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{
			User: user, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		})
	}
	return resp
}

func checkCredentialChanges(user string, changes []credentialChange) error {
	if user == "" || user == "." || user == ".." { // none of which can name a node
		return errcode.New(kerr.UnacceptableCredential, "%q cannot be a user's name", user)
	}
	for i, change := range changes {
		switch set := change.set; {
		case !slices.Contains(security.SCRAMs, change.mechanism):
			return errcode.New(kerr.UnsupportedSaslMechanism, "%d is no SCRAM mechanism", int8(change.mechanism))
		case set != nil && (set.Iterations < security.MinIterations || set.Iterations > security.MaxIterations):
			return errcode.New(kerr.UnacceptableCredential, "use %d to %d iterations", security.MinIterations, security.MaxIterations)
		case set != nil && (len(set.Salt) == 0 || len(set.SaltedPassword) == 0):
			return errcode.New(kerr.UnacceptableCredential, "the salt or the salted password is empty")
		case slices.ContainsFunc(changes[:i], func(c credentialChange) bool { return c.mechanism == change.mechanism }):
			return errcode.New(kerr.DuplicateResource, "the request changes the %s credential twice", change.mechanism)
		}
	}
	return nil
}

// changeCredentials makes all of one user's changes or none, and keeps the quotas that share the node.
func (s *Server) changeCredentials(c *call, user string, changes []credentialChange) error {
	entity := znode.UserEntity(user)
	err := znode.UpdateConfig(c.ctx, s.Store, entity, func(settings map[string]string) error {
		for _, change := range changes {
			key := change.mechanism.String()
			switch set := change.set; {
			case set != nil:
				settings[key] = change.mechanism.FromSaltedPassword(set.Salt, set.SaltedPassword, int(set.Iterations)).Encode()
			case settings[key] == "":
				return errcode.New(kerr.ResourceNotFound, "user %q has no %s credential to delete", user, key)
			default:
				delete(settings, key)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.Logger.Info("changed a user's SCRAM credentials", "user", errcode.Clip(user), "by", errcode.Clip(c.principal))
	return s.Security.Users.Refresh(c.ctx, entity)
}
