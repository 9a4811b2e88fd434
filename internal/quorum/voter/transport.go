package voter

import (
	"errors"
	"fmt"
	"net/http"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/millrace-broker/millrace/internal/quorum"
)

// This file holds what the connections need that etcd makes by itself.

const certificateName, keyName = "ticket.crt", "ticket.key"

func writeTicket(dir quorum.Dir, ticket quorum.Ticket) error {
	certificate, key, err := ticket.PEM()
	return errors.Join(err, quorum.Overwrite(dir.Join(certificateName), certificate), quorum.Overwrite(dir.Join(keyName), key))
}

func ticketTLS(dir quorum.Dir, ticket quorum.Ticket) transport.TLSInfo {
	certificate := dir.Join(certificateName)
	return transport.TLSInfo{CertFile: certificate, KeyFile: dir.Join(keyName), TrustedCAFile: certificate, ServerName: ticket.Name()}
}

// checkNoProxy finds what would otherwise leave a quorum without a leader, and no sign of why. A lone voter dials nobody.
func checkNoProxy(addresses []string) error {
	for _, address := range addresses {
		if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: &peerURLs(address)[0]}); proxy != nil && len(addresses) > 1 {
			return fmt.Errorf("HTTPS_PROXY would carry the quorum's traffic to %s; add the voters' hosts to NO_PROXY", address)
		}
	}
	return nil
}
