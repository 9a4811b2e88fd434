package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

type describedUser = kmsg.DescribeUserSCRAMCredentialsResponseResult

// describeSCRAMCredentials reads the store, so that every broker tells of a change as soon as it is made.
func (s *Server) describeSCRAMCredentials(c *call, req *kmsg.DescribeUserSCRAMCredentialsRequest) *kmsg.DescribeUserSCRAMCredentialsResponse {
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	refusal := s.authorizeCluster(c, kmsg.ACLOperationDescribe)
	if refusal == nil && len(req.Users) == 0 {
		resp.Results, refusal = s.describeAllUsers(c)
	}
	resp.ErrorCode, resp.ErrorMessage = errcode.Of(refusal), errcode.Message(refusal)

	mentions := map[string]int{}
	for _, user := range req.Users {
		mentions[user.Name]++
	}
	for _, user := range withoutRepeatsBy(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name }) {
		result, err := describedUser{User: user.Name}, refusal
		if err == nil {
			result.CredentialInfos, err = s.describeUser(c, user.Name, mentions[user.Name])
		}
		result.ErrorCode, result.ErrorMessage = errcode.Of(err), errcode.Message(err)
		resp.Results = append(resp.Results, result)
	}
	return resp
}

type credentialInfo = kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo

func (s *Server) describeUser(c *call, name string, mentions int) ([]credentialInfo, error) {
	switch {
	case name == "":
		return nil, errcode.New(kerr.ResourceNotFound, "the user's name is empty")
	case mentions > 1:
		return nil, errcode.New(kerr.DuplicateResource, "the request names user %q twice", name)
	}
	settings, err := znode.Config(c.ctx, s.Store, znode.UserEntity(name))
	if err != nil {
		return nil, err
	}
	infos, err := describeCredentials(settings)
	if err == nil && len(infos) == 0 {
		err = errcode.New(kerr.ResourceNotFound, "user %q has no SCRAM credential", name)
	}
	return infos, err
}

func (s *Server) describeAllUsers(c *call) (results []describedUser, err error) {
	configs, _, err := znode.AllConfigs(c.ctx, s.Store, znode.UserKind) // start-up has logged the malformed ones
	for user, settings := range configs {
		if infos, err := describeCredentials(settings); len(infos) > 0 || err != nil {
			results = append(results, describedUser{
				User: znode.UnescapeName(user.Name), CredentialInfos: infos, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
			})
		}
	}
	slices.SortFunc(results, func(a, b describedUser) int { return cmp.Compare(a.User, b.User) })
	return results, err
}

func describeCredentials(settings map[string]string) (infos []credentialInfo, err error) {
	for _, mechanism := range security.SCRAMs {
		if text, stored := settings[mechanism.String()]; stored {
			credential, err := security.DecodeCredential(text)
			if err != nil {
				return nil, err
			}
			infos = append(infos, credentialInfo{Mechanism: int8(mechanism), Iterations: int32(credential.Iterations)})
		}
	}
	return infos, nil
}
