package kerberos

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/nametype"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

// Name is a principal, such as alice@EXAMPLE.COM or kafka/broker1@EXAMPLE.COM.
type Name struct {
	Components []string
	Realm      string
}

func parseName(text, defaultRealm string) (Name, error) {
	path, realm, found := strings.Cut(text, "@")
	if !found {
		realm = defaultRealm
	}
	if realm == "" {
		return Name{}, fmt.Errorf("the principal %.200q has no realm, and krb5.conf no default_realm", text)
	}
	name := Name{strings.Split(path, "/"), realm}
	return name, name.check()
}

func (n Name) String() string { return strings.Join(n.Components, "/") + "@" + n.Realm }

// check refuses the names that Kafka does, which include all that would print like another.
func (n Name) check() error {
	unfit := func(part string) bool {
		return part == "" || strings.ContainsAny(part, "/@") || !utf8.ValidString(part)
	}
	if len(n.Components) < 1 || len(n.Components) > 2 || slices.ContainsFunc(n.Components, unfit) || unfit(n.Realm) {
		return fmt.Errorf("the principal %.200q is neither NAME@REALM nor NAME/HOST@REALM", n)
	}
	return nil
}

// is ignores case, as Active Directory does.
func (n Name) is(other Name) bool {
	return strings.EqualFold(n.Realm, other.Realm) && slices.EqualFunc(n.Components, other.Components, strings.EqualFold)
}

func (n Name) encoded() types.PrincipalName {
	return types.PrincipalName{NameType: nametype.KRB_NT_PRINCIPAL, NameString: n.Components}
}
