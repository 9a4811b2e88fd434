package api

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) listGroups(c *call, req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	resp := kmsg.NewPtrListGroupsResponse()
	listings, err := s.Groups.List()
	resp.ErrorCode = errcode.Of(err)
	wantedState, wantedType, seesAll := nameFilter(req.StatesFilter), nameFilter(req.TypesFilter), c.permitsCluster(kmsg.ACLOperationDescribe)
	for _, l := range listings {
		if wantedState(string(l.State)) && wantedType(string(l.Type)) &&
			(seesAll || c.permits(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeGroup, l.ID)) {
			name, _ := coordrecord.Name(l.ID) // one that would not fit stays as it is
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
				Group: name, ProtocolType: l.ProtocolType, GroupState: string(l.State), GroupType: string(l.Type),
			})
		}
	}
	return resp
}

// nameFilter passes the given names in any letter case, or everything if there are none.
func nameFilter(names []string) func(string) bool {
	set := map[string]bool{}
	for _, name := range names {
		set[strings.ToLower(name)] = true
	}
	return func(name string) bool { return len(set) == 0 || set[strings.ToLower(name)] }
}
