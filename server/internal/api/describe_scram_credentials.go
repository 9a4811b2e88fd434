package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/auth/account"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) describeSCRAMCredentials(c *call, req *kmsg.DescribeUserSCRAMCredentialsRequest,
) *kmsg.DescribeUserSCRAMCredentialsResponse {
	var described []account.Description
	refusal := c.authorizeCluster(kmsg.ACLOperationDescribe)
	if refusal == nil && len(req.Users) == 0 {
		described, refusal = s.Users.DescribeAll(c.ctx)
	}
	mentions := map[string]int{}
	for _, user := range req.Users {
		mentions[user.Name]++
	}
	for _, user := range withoutRepeatsBy(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name }) {
		d := account.Description{User: user.Name, Err: refusal}
		switch {
		case refusal != nil:
		case user.Name != "" && mentions[user.Name] > 1:
			d.Err = errcode.New(kerr.DuplicateResource, "the request names user %q twice", user.Name)
		default:
			d = s.Users.Describe(c.ctx, user.Name)
		}
		described = append(described, d)
	}

	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	resp.ErrorCode, resp.ErrorMessage = errcode.Of(refusal), errcode.Message(refusal)
	for _, d := range described {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{
			User: d.User, ErrorCode: errcode.Of(d.Err), ErrorMessage: errcode.Message(d.Err),
		}
		for _, info := range d.Credentials {
			result.CredentialInfos = append(result.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
				Mechanism: int8(info.Mechanism), Iterations: int32(info.Iterations),
			})
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}
