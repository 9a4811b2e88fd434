package security

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-broker/millrace/internal/config"
)

// ZooKeeperLogin returns the login for ZooKeeper from its section of the JAAS file, or nil if there is none.
func ZooKeeperLogin(settings config.ZooKeeper) (sasl.Mechanism, error) {
	modules, err := readJAASSection(settings.JAASFile, settings.JAASSection)
	if len(modules) == 0 {
		return nil, err
	}
	if module := findKerberosModule(modules); module != nil {
		own, err := module.loadCredentials(settings.Kerberos.Profile, nil)
		if err != nil {
			return nil, fmt.Errorf("the Kerberos login in section %s of the JAAS file: %w", settings.JAASSection, err)
		}
		return gssapiLogin{own: own, service: settings.Kerberos.ServiceName}, nil
	}
	options, found := findLogin(modules, digestModule)
	if !found {
		return nil, fmt.Errorf("section %s of the JAAS file needs a username and a password for ZooKeeper", settings.JAASSection)
	}
	return &DigestLogin{options["username"], options["password"]}, nil
}
