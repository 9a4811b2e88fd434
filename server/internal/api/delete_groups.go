package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) deleteGroups(c *call, req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	resp := kmsg.NewPtrDeleteGroupsResponse()
	var ids []string
	for _, id := range withoutRepeats(req.Groups) {
		if err := c.authorizeGroup(kmsg.ACLOperationDelete, id); err != nil {
			resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: errcode.Of(err)})
		} else {
			ids = append(ids, id)
		}
	}
	for i, err := range s.Groups.DeleteGroups(c.ctx, ids) {
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: ids[i], ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)})
	}
	return resp
}
