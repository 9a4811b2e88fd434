package metrics

import (
	"bufio"
	"net/http"

	"github.com/millrace-broker/millrace/internal/quorum"
)

// VoterHandler returns the handler of /metrics for a node that is no broker.
func VoterHandler(status func() quorum.Status) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		setHeaders(w)
		p := &page{out: bufio.NewWriter(w), maxSeries: 1}
		writeBuild(p)
		writeProcess(p)
		writeQuorum(p, status())
		_ = p.out.Flush() // it fails only if the client has left
	})
}

func writeQuorum(p *page, status quorum.Status) {
	seen := status.Health()
	var own quorum.VoterStatus
	if status.Own != nil {
		own = *status.Own
	}
	p.gauge("millrace_quorum_has_leader", "1 if this node reaches a leader of the quorum.").is(oneIf(seen.Leader != quorum.NoLeader))
	p.gauge("millrace_quorum_voters", "Nodes that are meant to vote.").is(int64(seen.Voters))
	p.gauge("millrace_quorum_voters_voting", "Those of them that this node reaches, and that vote.").is(int64(seen.Voting))
	p.gauge("millrace_quorum_is_leader", "1 on the quorum's leader, which need not be the controller.").is(oneIf(own.State == quorum.Leader))
	p.gauge("millrace_quorum_copy_bytes", "The size of this voter's database.").is(own.Bytes)
}
