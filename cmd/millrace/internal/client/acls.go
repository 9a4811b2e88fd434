package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACL allows or denies a principal one operation on the resources of a pattern.
type ACL struct {
	Principal  string                      `json:"principal"`
	Host       string                      `json:"host"`
	Permission kmsg.ACLPermissionType      `json:"permission"`
	Operation  kmsg.ACLOperation           `json:"operation"`
	Type       kmsg.ACLResourceType        `json:"resourceType"`
	Pattern    kmsg.ACLResourcePatternType `json:"pattern"`
	Name       string                      `json:"name"`
}

// SortACLs puts ACLs in order, each once.
func SortACLs(acls []ACL) []ACL {
	slices.SortFunc(acls, func(a, b ACL) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Permission, b.Permission),
			cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Host, b.Host))
	})
	return slices.Compact(acls)
}

// ListACLs returns, in order, the ACLs that wanted accepts.
func (c *Client) ListACLs(ctx context.Context, wanted func(ACL) bool) ([]ACL, error) {
	req := kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	resp, err := req.RequestWith(ctx, c)
	if err == nil {
		err = aclRefusal(resp.ErrorCode, resp.ErrorMessage)
	}
	if err != nil {
		return nil, fmt.Errorf("list ACLs: %w", err)
	}
	var acls []ACL
	for _, r := range resp.Resources {
		for _, e := range r.ACLs {
			acl := ACL{e.Principal, e.Host, e.PermissionType, e.Operation, r.ResourceType, r.ResourcePatternType, r.ResourceName}
			if wanted(acl) {
				acls = append(acls, acl)
			}
		}
	}
	return SortACLs(acls), nil
}

// AddACLs creates ACLs, and returns those that now exist. One that existed already is no error.
func (c *Client) AddACLs(ctx context.Context, acls []ACL) ([]ACL, error) {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, a := range acls {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Pattern,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("add ACLs: %w", err)
	}
	var errs []error
	for _, result := range resp.Results {
		errs = append(errs, aclRefusal(result.ErrorCode, result.ErrorMessage))
	}
	return succeededACLs("add", acls, errs)
}

// RemoveACLs deletes exactly these ACLs, and returns those that are now gone.
func (c *Client) RemoveACLs(ctx context.Context, acls []ACL) ([]ACL, error) {
	req := kmsg.NewPtrDeleteACLsRequest()
	for _, a := range acls {
		req.Filters = append(req.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: a.Type, ResourceName: &a.Name, ResourcePatternType: a.Pattern,
			Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("remove ACLs: %w", err)
	}
	var errs []error
	for _, result := range resp.Results {
		err := aclRefusal(result.ErrorCode, result.ErrorMessage)
		for _, match := range result.MatchingACLs {
			err = cmp.Or(err, aclRefusal(match.ErrorCode, match.ErrorMessage))
		}
		errs = append(errs, err)
	}
	return succeededACLs("remove", acls, errs)
}

// succeededACLs returns the ACLs whose outcome is nil, and the first error among the others.
func succeededACLs(verb string, acls []ACL, outcomes []error) (done []ACL, err error) {
	if len(outcomes) != len(acls) {
		return nil, fmt.Errorf("%s ACLs: the broker answered for %d of %d", verb, len(outcomes), len(acls))
	}
	for i, acl := range acls {
		if outcomes[i] == nil {
			done = append(done, acl)
		}
	}
	if err := cmp.Or(outcomes...); err != nil {
		return done, fmt.Errorf("%s %d of %d ACLs: %w", verb, len(acls)-len(done), len(acls), err)
	}
	return done, nil
}

// ErrNoAuthorizer means that everybody may do anything.
var ErrNoAuthorizer = errors.New("the broker has no authorizer; set authorizer.class.name in its settings")

func aclRefusal(code int16, message *string) error {
	if code == kerr.SecurityDisabled.Code {
		return ErrNoAuthorizer
	}
	return RefusalOf(code, message)
}
