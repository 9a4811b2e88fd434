package api

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/auth/account"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) alterSCRAMCredentials(c *call, req *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	byUser := map[string][]account.CredentialChange{}
	for _, d := range req.Deletions {
		byUser[d.Name] = append(byUser[d.Name], account.CredentialChange{Mechanism: security.SCRAM(d.Mechanism), Delete: true})
	}
	for _, u := range req.Upsertions {
		byUser[u.Name] = append(byUser[u.Name], account.CredentialChange{
			Mechanism: security.SCRAM(u.Mechanism), Iterations: int(u.Iterations), Salt: u.Salt, SaltedPassword: u.SaltedPassword,
		})
	}
	var refusal error = kerr.NotController
	if s.Controller.Active() {
		refusal = c.authorizeCluster(kmsg.ACLOperationAlter)
	}
	resp := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for _, user := range slices.Sorted(maps.Keys(byUser)) {
		err := refusal
		if err == nil {
			err = s.Users.Alter(c.ctx, user, byUser[user], c.principal)
		}
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{
			User: user, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		})
	}
	return resp
}
