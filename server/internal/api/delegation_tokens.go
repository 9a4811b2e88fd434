package api

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/auth/account"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/network"
)

const noTimestamp = -1

// checkTokenCaller keeps tokens from those who have not said who they are, and a token from prolonging itself.
func checkTokenCaller(c *call) error {
	return unless(!c.viaToken && c.principal != network.Anonymous, kerr.DelegationTokenRequestNotAllowed)
}

// tokenErrorCode logs a cause that the code does not tell, as these responses have no message.
func (c *call) tokenErrorCode(err error) int16 {
	if errcode.Message(err) != nil && !errors.Is(err, c.ctx.Err()) {
		c.peerLog.Warn("a request about a delegation token failed", "request", c.Key.Name(), "peer", c.peer, "error", err)
	}
	return errcode.Of(err)
}

func splitPrincipal(principal string) (kind, name string) {
	kind, name, _ = strings.Cut(principal, ":")
	return kind, name
}

func (s *Server) createDelegationToken(c *call, req *kmsg.CreateDelegationTokenRequest) *kmsg.CreateDelegationTokenResponse {
	resp := &kmsg.CreateDelegationTokenResponse{IssueTimestamp: noTimestamp, ExpiryTimestamp: noTimestamp, MaxTimestamp: noTimestamp}
	owner := c.principal
	if name := req.OwnerPrincipalName; name != nil && *name != "" {
		owner = ":" + *name
		if req.OwnerPrincipalType != nil {
			owner = *req.OwnerPrincipalType + owner
		}
	}
	resp.PrincipalType, resp.PrincipalName = splitPrincipal(owner)
	resp.TokenRequesterPrincipalType, resp.TokenRequesterPrincipalName = splitPrincipal(c.principal)
	token, err := s.issueToken(c, owner, req)
	resp.ErrorCode = c.tokenErrorCode(err)
	if err == nil {
		resp.TokenID, resp.HMAC = token.ID, token.HMAC
		resp.IssueTimestamp, resp.ExpiryTimestamp, resp.MaxTimestamp = token.IssuedMs, token.ExpiresMs, token.MaxMs
	}
	return resp
}

func (s *Server) issueToken(c *call, owner string, req *kmsg.CreateDelegationTokenRequest) (*account.Token, error) {
	if err := checkTokenCaller(c); err != nil {
		return nil, err
	}
	if owner != c.principal && !c.allowed(kmsg.ACLOperationCreateTokens, kmsg.ACLResourceTypeUser, owner) {
		return nil, kerr.DelegationTokenAuthorizationFailed
	}
	var renewers []string
	for _, renewer := range req.Renewers {
		renewers = append(renewers, renewer.PrincipalType+":"+renewer.PrincipalName)
	}
	isOther := func(principal string) bool { return !strings.HasPrefix(principal, security.UserPrefix) }
	if isOther(owner) || slices.ContainsFunc(renewers, isOther) {
		return nil, kerr.InvalidPrincipalType
	}
	return s.Tokens.Create(c.ctx, owner, c.principal, renewers, req.MaxLifetimeMillis)
}

func (s *Server) renewDelegationToken(c *call, req *kmsg.RenewDelegationTokenRequest) *kmsg.RenewDelegationTokenResponse {
	expiresMs, code := c.changeExpiry(s.Tokens.Renew, req.HMAC, req.RenewTimeMillis)
	return &kmsg.RenewDelegationTokenResponse{ErrorCode: code, ExpiryTimestamp: expiresMs}
}

func (s *Server) expireDelegationToken(c *call, req *kmsg.ExpireDelegationTokenRequest) *kmsg.ExpireDelegationTokenResponse {
	expiresMs, code := c.changeExpiry(s.Tokens.Expire, req.HMAC, req.ExpiryPeriodMillis)
	return &kmsg.ExpireDelegationTokenResponse{ErrorCode: code, ExpiryTimestamp: expiresMs}
}

func (c *call) changeExpiry(change func(context.Context, string, []byte, int64) (int64, error), mac []byte, periodMs int64,
) (expiresMs int64, code int16) {
	err := checkTokenCaller(c)
	if err == nil {
		expiresMs, err = change(c.ctx, c.principal, mac, periodMs)
	}
	if err != nil {
		return noTimestamp, c.tokenErrorCode(err)
	}
	return expiresMs, 0
}

func (s *Server) describeDelegationToken(c *call, req *kmsg.DescribeDelegationTokenRequest) *kmsg.DescribeDelegationTokenResponse {
	if err := checkTokenCaller(c); err != nil {
		return &kmsg.DescribeDelegationTokenResponse{ErrorCode: errcode.Of(err)}
	}
	tokens, err := s.Tokens.All()
	resp := &kmsg.DescribeDelegationTokenResponse{ErrorCode: errcode.Of(err)}
	asked := map[string]bool{}
	for _, owner := range req.Owners {
		asked[owner.PrincipalType+":"+owner.PrincipalName] = true
	}
	for _, token := range tokens {
		parties := append([]string{token.Owner, token.Requester}, token.Renewers...)
		if req.Owners != nil && !slices.ContainsFunc(parties, func(party string) bool { return asked[party] }) {
			continue
		}
		if slices.Contains(parties, c.principal) ||
			c.permits(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeDelegationToken, token.ID) ||
			c.permits(kmsg.ACLOperationDescribeTokens, kmsg.ACLResourceTypeUser, token.Owner) {
			resp.TokenDetails = append(resp.TokenDetails, describeToken(token))
		}
	}
	return resp
}

func describeToken(token *account.Token) kmsg.DescribeDelegationTokenResponseTokenDetail {
	d := kmsg.DescribeDelegationTokenResponseTokenDetail{
		TokenID: token.ID, HMAC: token.HMAC, IssueTimestamp: token.IssuedMs, ExpiryTimestamp: token.ExpiresMs, MaxTimestamp: token.MaxMs,
		Renewers: make([]kmsg.DescribeDelegationTokenResponseTokenDetailRenewer, len(token.Renewers)),
	}
	d.PrincipalType, d.PrincipalName = splitPrincipal(token.Owner)
	d.TokenRequesterPrincipalType, d.TokenRequesterPrincipalName = splitPrincipal(token.Requester)
	for i, renewer := range token.Renewers {
		d.Renewers[i].PrincipalType, d.Renewers[i].PrincipalName = splitPrincipal(renewer)
	}
	return d
}
