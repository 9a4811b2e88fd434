package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/auth/acl"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// Version 0 of these requests knows only literal patterns, which is what its missing field decodes as.

var errNoAuthorizer = errcode.New(kerr.SecurityDisabled, "this broker has no authorizer; set authorizer.class.name")

func (s *Server) describeACLs(_ *call, req *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	filter := acl.Filter{
		Type: req.ResourceType, Name: req.ResourceName, PatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
	}
	if err := cmp.Or(unless(s.ACLs != nil, errNoAuthorizer), filter.Check()); err != nil {
		return &kmsg.DescribeACLsResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)}
	}
	resp := kmsg.NewPtrDescribeACLsResponse()
	found := s.ACLs.Describe(filter)
	for i, b := range found {
		if i == 0 || b.ACLPattern != found[i-1].ACLPattern {
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: b.Type, ResourceName: b.Name, ResourcePatternType: acl.PatternType(b.ACLPattern),
			})
		}
		resource := &resp.Resources[len(resp.Resources)-1]
		resource.ACLs = append(resource.ACLs,
			kmsg.DescribeACLsResponseResourceACL{Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission})
	}
	return resp
}

func (s *Server) refuseACLChange(c *call) error {
	return cmp.Or(c.authorizeCluster(kmsg.ACLOperationAlter), unless(s.ACLs != nil, errNoAuthorizer))
}

func (s *Server) createACLs(c *call, req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	creations := make([]acl.Creation, len(req.Creations))
	for i, ask := range req.Creations {
		creations[i] = acl.NewCreation(ask)
	}
	refusal := s.refuseACLChange(c)
	if refusal == nil {
		s.ACLs.Create(c.ctx, creations)
	}
	resp := kmsg.NewPtrCreateACLsResponse()
	for i := range creations {
		err := cmp.Or(refusal, creations[i].Err)
		resp.Results = append(resp.Results, kmsg.CreateACLsResponseResult{ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)})
	}
	return resp
}

func (s *Server) deleteACLs(c *call, req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	deletions := make([]acl.Deletion, len(req.Filters))
	for i, f := range req.Filters {
		deletions[i].Filter = acl.Filter{
			Type: f.ResourceType, Name: f.ResourceName, PatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, Permission: f.PermissionType,
		}
	}
	refusal := s.refuseACLChange(c)
	if refusal == nil {
		s.ACLs.Delete(c.ctx, deletions)
	}
	resp := kmsg.NewPtrDeleteACLsResponse()
	for i := range deletions {
		err := cmp.Or(refusal, deletions[i].Err)
		result := kmsg.DeleteACLsResponseResult{ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)}
		for _, b := range deletions[i].Deleted {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: b.Type, ResourceName: b.Name, ResourcePatternType: acl.PatternType(b.ACLPattern),
				Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission,
			})
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}
