package kerberos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	krbconfig "github.com/oiweiwei/gokrb5.fork/v9/config"
	"github.com/oiweiwei/gokrb5.fork/v9/iana"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/errorcode"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/keyusage"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/msgtype"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/patype"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

// This file has the two exchanges with a KDC (RFC 4120, sections 3.1 and 3.3).

// requestDefaults is what the library builds a request from. The KDC cuts the lifetime down to its own limit.
var requestDefaults = &krbconfig.Config{LibDefaults: krbconfig.LibDefaults{
	TicketLifetime: 24 * time.Hour, NoAddresses: true, DefaultTktEnctypeIDs: preferredTypes,
}}

// grantingService names the ticket-granting service of a realm, as the KDC of issuer knows it.
func grantingService(realm, issuer string) Name { return Name{[]string{"krbtgt", realm}, issuer} }

// serviceTicket gets a ticket in the principal's own realm, or in one that trusts it directly.
func (c *Credentials) serviceTicket(ctx context.Context, service Name) (*ticket, error) {
	granting, err := c.tickets.slot("").get(ctx, c.initialTicket)
	if err == nil && service.Realm != c.name.Realm {
		granting, err = c.exchangeTicket(ctx, granting, grantingService(service.Realm, c.name.Realm))
	}
	if err != nil {
		return nil, err
	}
	return c.exchangeTicket(ctx, granting, service)
}

// initialTicket gets a ticket-granting ticket with the keytab.
func (c *Credentials) initialTicket(ctx context.Context) (*ticket, error) {
	keys, _ := c.keytab.current() // the last good keys will do
	request, err := messages.NewASReqForTGT(c.name.Realm, requestDefaults, c.name.encoded())
	if err != nil {
		return nil, err
	}
	request.ReqBody.EType = keys.requestedTypes()
	answer, err := c.ask(ctx, c.name.Realm, request.Marshal)
	if demand, ok := errors.AsType[*refusal](err); ok && demand.code == errorcode.KDC_ERR_PREAUTH_REQUIRED {
		if request.PAData, err = preauthenticate(keys, demand.data); err == nil {
			answer, err = c.ask(ctx, c.name.Realm, request.Marshal)
		}
	}
	if err != nil {
		return nil, err
	}
	var reply messages.ASRep
	if err := decode("the KDC's reply", reply.Unmarshal, answer); err != nil {
		return nil, err
	}
	return openReply(reply.KDCRepFields, request.ReqBody, keys, keyusage.AS_REP_ENCPART)
}

// preauthenticate encrypts the time with a key of the first type that the KDC names.
func preauthenticate(keys keyList, demand []byte) (types.PADataSequence, error) {
	var methods types.PADataSequence
	if err := decode("the KDC's demand for preauthentication", methods.Unmarshal, demand); err != nil {
		return nil, err
	}
	var named types.ETypeInfo2
	if i := slices.IndexFunc(methods, func(m types.PAData) bool { return m.PADataType == patype.PA_ETYPE_INFO2 }); i >= 0 {
		if err := decode("the KDC's list of encryption types", named.Unmarshal, methods[i].PADataValue); err != nil {
			return nil, err
		}
	}
	for _, entry := range named {
		if k, found := keys.newest(entry.EType); found {
			return encryptedTimestamp(k)
		}
	}
	return nil, errors.New("the KDC takes none of the encryption types in the keytab")
}

func encryptedTimestamp(k key) (types.PADataSequence, error) {
	now, err := types.GetPAEncTSEncAsnMarshalled()
	if err != nil {
		return nil, err
	}
	sealed, err := k.encrypt(now, keyusage.AS_REQ_PA_ENC_TIMESTAMP)
	if err != nil {
		return nil, err
	}
	value, err := sealed.Marshal()
	return types.PADataSequence{{PADataType: patype.PA_ENC_TIMESTAMP, PADataValue: value}}, err
}

// exchangeTicket gets a ticket for a service with a ticket-granting ticket for its realm.
func (c *Credentials) exchangeTicket(ctx context.Context, granting *ticket, service Name) (*ticket, error) {
	draft, err := messages.NewASReq(service.Realm, requestDefaults, types.PrincipalName{}, service.encoded())
	if err != nil {
		return nil, err
	}
	request := messages.TGSReq{KDCReqFields: messages.KDCReqFields{PVNO: iana.PVNO, MsgType: msgtype.KRB_TGS_REQ, ReqBody: draft.ReqBody}}
	if request.PAData, err = c.signRequest(granting, request.ReqBody); err != nil {
		return nil, err
	}
	answer, err := c.ask(ctx, service.Realm, request.Marshal)
	if err != nil {
		return nil, err
	}
	var reply messages.TGSRep
	if err := decode("the KDC's reply", reply.Unmarshal, answer); err != nil {
		return nil, err
	}
	return openReply(reply.KDCRepFields, request.ReqBody, keyList{granting.key}, keyusage.TGS_REP_ENCPART_SESSION_KEY)
}

func (c *Credentials) signRequest(granting *ticket, body messages.KDCReqBody) (types.PADataSequence, error) {
	signed, err := body.Marshal()
	if err != nil {
		return nil, err
	}
	proof, err := types.NewAuthenticator(c.name.Realm, c.name.encoded())
	if err != nil {
		return nil, err
	}
	k := granting.key
	proof.Cksum.CksumType = k.cipher.GetHashID()
	proof.Cksum.Checksum, err = k.cipher.GetChecksumHash(k.KeyValue, signed, keyusage.TGS_REQ_PA_TGS_REQ_AP_REQ_AUTHENTICATOR_CHKSUM)
	if err != nil {
		return nil, err
	}
	value, err := granting.request(proof, keyusage.TGS_REQ_PA_TGS_REQ_AP_REQ_AUTHENTICATOR)
	return types.PADataSequence{{PADataType: patype.PA_TGS_REQ, PADataValue: value}}, err
}

func openReply(reply messages.KDCRepFields, asked messages.KDCReqBody, keys keyList, usage uint32) (*ticket, error) {
	plain, err := keys.decrypt(reply.EncPart, usage)
	if err != nil {
		return nil, fmt.Errorf("the KDC's reply: %w", err)
	}
	var part messages.EncKDCRepPart
	if err := decode("the KDC's reply", part.Unmarshal, plain); err != nil {
		return nil, err
	}
	if part.Nonce != asked.Nonce {
		return nil, errors.New("the KDC's reply is to another request")
	}
	if issued := (Name{part.SName.NameString, part.SRealm}); !issued.is(Name{asked.SName.NameString, asked.Realm}) {
		return nil, fmt.Errorf("the KDC has issued a ticket for %.200q instead; give the host's realm in [domain_realm]", issued)
	}
	sessionKey, err := newKey(part.Key)
	if err != nil {
		return nil, fmt.Errorf("the session key: %w", err)
	}
	sealed := reply.Ticket
	sealed.DecryptedEncPart = messages.EncTicketPart{} // the library would take this from the wire, and send it on
	return &ticket{sealed, sessionKey, part.EndTime}, nil
}
