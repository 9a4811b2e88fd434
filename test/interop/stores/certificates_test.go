//go:build integration

package stores

const (
	expired = "-days -1"
	pss     = "-sigopt rsa_padding_mode:pss"
)

// under is a row in which a root made from r has signed the usual leaf, with flags for openssl x509.
func (w *workshop) under(name string, r request, flags string, java roles, differs *difference) row {
	root := w.authority(r)
	return row{name, w.jks(w.issue(request{issuer: root, flags: flags}), root), w.trusting(root), java, differs}
}

// through is a row in which an intermediate authority made from r has signed a leaf.
func (w *workshop) through(name string, r, leaf request, java roles) row {
	r.issuer = w.root
	leaf.issuer = w.authority(r)
	return row{name: name, keys: w.jks(w.issue(leaf), leaf.issuer), java: java}
}

func (r row) but(differs *difference) row {
	r.differs = differs
	return r
}

func (w *workshop) keyRows() []row {
	leaf := func(name, key string, java roles, differs *difference) row {
		return row{name: "a leaf with " + name, keys: w.jks(w.issue(request{issuer: w.root, key: key})), java: java, differs: differs}
	}
	root := func(name, key, flags string, java roles, differs *difference) row {
		return w.under("a root with "+name, request{extensions: isCA, key: key, flags: flags}, flags, java, differs)
	}
	pssKey, ed448, short := w.key("RSA-PSS"), w.key("ED448"), w.key("RSA -pkeyopt rsa_keygen_bits:768")
	dsa := w.openssl("genpkey -paramfile", w.openssl("genpkey -genparam -algorithm DSA -pkeyopt dsa_paramgen_bits:1024"))
	odd := []certificate{w.root}
	for _, key := range []string{pssKey, ed448, short, dsa, w.ecKey("secp256k1"), w.ecKey("brainpoolP256r1")} {
		odd = append(odd, w.authority(request{extensions: isCA, key: key}))
	}
	withDSA := w.write("JKS", password, w.keyEntry("a", password, odd[4]), w.keyEntry("own", password, w.leaf))
	return []row{
		leaf("RSA", w.rsaKey, always, nil),
		leaf("RSA of 1,024 bits", w.key("RSA -pkeyopt rsa_keygen_bits:1024"), always, nil),
		leaf("RSA of 768 bits", short, never, nil),
		leaf("P-384", w.ecKey("P-384"), always, nil),
		leaf("P-521", w.ecKey("P-521"), always, nil),
		leaf("P-224", w.ecKey("P-224"), never, nil),
		leaf("secp256k1", w.ecKey("secp256k1"), never, nil),
		leaf("Ed25519", w.key("ED25519"), always, nil),
		leaf("Ed448", ed448, always, refused("Ed448")),
		leaf("RSA-PSS", pssKey, always, refused("RSASSA-PSS")),
		leaf("DSA", dsa, never, refused("DSA")), // Java has it only in TLS 1.2
		root("RSA and SHA-512", w.rsaKey, "-sha512", always, nil),
		root("RSA and SHA-1", w.rsaKey, "-sha1", always, refused("SHA-1")),
		root("RSA and SHA-224", w.rsaKey, "-sha224", always, nil),
		root("ECDSA and SHA-224", "", "-sha224", always, nil),
		root("RSA and MD5", w.rsaKey, "-md5", never, nil),
		root("ECDSA and SHA-1", "", "-sha1", always, refused("SHA-1")),
		root("RSA of 768 bits", short, "", never, nil),
		root("PSS with the longest salt", w.rsaKey, pss, always, nil),
		root("PSS with a salt like the hash", w.rsaKey, pss+" -sha384 -sigopt rsa_pss_saltlen:digest", always, nil),
		root("PSS with its defaults", w.rsaKey, pss+" -sha1 -sigopt rsa_pss_saltlen:20", always, refused("SHA-1")),
		root("an RSA-PSS key", pssKey, "", always, nil),
		root("P-384", w.ecKey("P-384"), "-sha384", always, nil),
		root("Ed25519", w.key("ED25519"), "", always, nil),
		root("Ed448", ed448, "", always, refused("Ed448")),
		w.under("a root that signed itself with MD5", request{extensions: isCA, key: w.rsaKey, flags: "-md5"}, "", always, nil),
		w.under("a root that signed itself with SHA-1", request{extensions: isCA, key: w.rsaKey, flags: "-sha1"}, "", always, nil),
		w.through("an intermediate signed with SHA-1", request{extensions: isCA, flags: "-sha1"}, request{}, always).but(refused("SHA-1")),
		w.through("an intermediate with an RSA-PSS key", request{extensions: isCA, key: pssKey}, request{}, always),
		{name: "unrelated roots with odd keys", trust: w.trusting(odd...), java: always},
		{name: "a DSA key beside a good one", keys: withDSA, java: always},
	}
}

func (w *workshop) chainRows() []row {
	upper := w.authority(request{extensions: isCA, issuer: w.root})
	lower := w.authority(request{extensions: isCA, issuer: upper})
	leaf := w.issue(request{issuer: lower})

	other := w.authority(request{extensions: isCA, subject: "/CN=Other Root"})
	crossed := w.authority(request{extensions: isCA, subject: "/CN=Other Root", key: other.key, issuer: w.root})
	lapsed := w.authority(request{extensions: isCA, subject: "/CN=Other Root", key: other.key, issuer: w.root, flags: expired})
	respelled := w.authority(request{extensions: isCA, subject: "/CN=other  root", key: other.key})
	namesake := w.authority(request{extensions: isCA, subject: "/CN=Other Root"})
	renewed := w.authority(request{extensions: isCA, subject: "/CN=Other Root", key: other.key})
	others := w.issue(request{issuer: other})
	bySerial := w.issue(request{issuer: other, extensions: hasNames + "authorityKeyIdentifier=keyid,issuer:always"})
	oldPeer := w.authority(request{issuer: w.root})

	last := w.authority(request{extensions: "basicConstraints=CA:TRUE,pathlen:0", issuer: w.root})
	beyond := w.authority(request{extensions: isCA, issuer: last})
	negative := request{extensions: isCA, flags: "-set_serial -77"}

	const (
		ourNames   = isCA + "nameConstraints=critical,permitted;DNS:broker.test"
		theirNames = isCA + "nameConstraints=critical,permitted;DNS:other.test"
		acme       = ";dirName:name\n[name]\nO=Acme"
	)
	ourMail := request{extensions: isCA + "nameConstraints=critical,permitted;email:broker.test"}
	ourLogins := request{extensions: isCA + "nameConstraints=critical,permitted;otherName:msUPN;UTF8:@broker.test"}
	withLogin := request{extensions: "subjectAltName=DNS:" + host + ",otherName:msUPN;UTF8:ann@other.test"}
	onlyCN := request{subject: "/CN=" + host, extensions: "basicConstraints=CA:FALSE"}
	withMail := func(address string) request {
		return request{subject: onlyCN.subject + "/emailAddress=" + address, extensions: onlyCN.extensions}
	}
	return []row{
		{name: "a chain", keys: w.jks(leaf, lower, upper), java: always},
		{name: "a chain with its root", keys: w.jks(leaf, lower, upper, w.root), java: always},
		{name: "a chain out of order", keys: w.jks(leaf, w.root, upper, other, lower), java: always},
		{name: "a chain with a gap", keys: w.jks(leaf, upper), java: never},
		{name: "a trusted intermediate", keys: w.jks(leaf), trust: w.trusting(lower), java: always},
		{name: "another root", keys: w.jks(others, other), java: never},
		{name: "a root of the same name", keys: w.jks(others, other), trust: w.trusting(namesake), java: never},
		{name: "two roots of one name", keys: w.jks(others), trust: w.trusting(namesake, other), java: always},
		{name: "a root whose name is spelled otherwise", keys: w.jks(others), trust: w.trusting(respelled), java: always},
		{name: "a cross-signed root", keys: w.jks(others, crossed), java: always},
		{name: "a cross-signed root behind itself", keys: w.jks(others, other, crossed), java: always},
		{name: "an expired cross-signature", keys: w.jks(others, lapsed), java: never},
		{name: "an expired cross-signature of a trusted root", keys: w.jks(others, lapsed), trust: w.trusting(other), java: always},
		{name: "a path that is too long", keys: w.jks(w.issue(request{issuer: beyond}), beyond, last), java: never},
		{"a path too long for its anchor", w.jks(w.issue(request{issuer: beyond}), beyond), w.trusting(last), always, refused("allows only 0")},
		{"a trusted peer of version 1 as an issuer", w.jks(w.issue(request{issuer: oldPeer})), w.trusting(oldPeer), always, refused("not marked")},
		{name: "a leaf that names its root's serial", keys: w.jks(bySerial), trust: w.trusting(other), java: always},
		{name: "a leaf that names an earlier serial", keys: w.jks(bySerial), trust: w.trusting(renewed), java: never},
		{name: "a root renewed with its key", keys: w.jks(others), trust: w.trusting(renewed), java: always},
		{name: "an unrelated root with a negative serial", trust: w.trusting(w.authority(negative), w.root), java: always},
		w.under("negative serials", negative, "-set_serial -78", always, nil),
		w.under("a root of version 1", request{}, "", always, nil),
		w.under("an expired root", request{extensions: isCA, flags: expired}, "", always, nil),
		w.under("a root for servers only", request{extensions: isCA + "extendedKeyUsage=serverAuth"}, "", always, nil),
		w.under("a root with an unknown critical extension", request{extensions: isCA + "1.2.3.4=critical,ASN1:NULL"}, "", always, nil),
		w.under("a root with only keyCertSign", request{extensions: "keyUsage=keyCertSign"}, "", never, nil),
		w.under("a root without keyCertSign", request{extensions: isCA + "keyUsage=digitalSignature"}, "", never, nil),
		w.under("a root without the CA flag", request{extensions: "subjectKeyIdentifier=hash"}, "", never, nil),
		w.under("a root that is no CA", request{extensions: "basicConstraints=CA:FALSE"}, "", never, nil),
		w.under("a root for our names", request{extensions: ourNames}, "", always, nil),
		w.under("a root for other names", request{extensions: theirNames}, "", always, refused("not permitted")),
		w.under("a root that excludes our subjects", request{extensions: isCA + "nameConstraints=excluded" + acme}, "", always, refused("not permitted")),
		w.through("an intermediate for our logins, and a leaf without one", ourLogins, request{}, always),
		w.through("an intermediate for our logins, and another login", ourLogins, withLogin, never),
		w.through("an expired intermediate", request{extensions: isCA, flags: expired}, request{}, never),
		w.through("an intermediate of version 1", request{}, request{}, never),
		w.through("an intermediate without the CA flag", request{extensions: "keyUsage=keyCertSign"}, request{}, never),
		w.through("an intermediate without keyCertSign", request{extensions: isCA + "keyUsage=digitalSignature"}, request{}, never),
		w.through("an intermediate for servers only", request{extensions: isCA + "extendedKeyUsage=critical,serverAuth"}, request{}, always),
		w.through("an intermediate with an unknown critical extension", request{extensions: isCA + "1.2.3.4=critical,ASN1:NULL"}, request{}, never),
		w.through("an intermediate that demands a policy", request{extensions: isCA + "policyConstraints=requireExplicitPolicy:0"}, request{}, never),
		w.through("an intermediate for our names", request{extensions: ourNames}, request{}, always),
		w.through("an intermediate for other names", request{extensions: theirNames}, request{}, never),
		w.through("an intermediate for our names, and a CN", request{extensions: ourNames}, onlyCN, always),
		w.through("an intermediate for other names, and a CN", request{extensions: theirNames}, onlyCN, never),
		w.through("an intermediate for our e-mail", ourMail, withMail("ann@broker.test"), always),
		w.through("an intermediate for other e-mail", ourMail, withMail("ann@other.test"), never),
		w.through("an intermediate for our subjects", request{extensions: isCA + "nameConstraints=critical,permitted" + acme}, request{}, always),
		w.through("an intermediate for other subjects", request{extensions: isCA + "nameConstraints=permitted" + acme}, onlyCN, never),
		w.through("an intermediate that excludes our subjects", request{extensions: isCA + "nameConstraints=excluded" + acme}, request{}, never),
	}
}

func (w *workshop) leafRows() []row {
	leaf := func(name string, r request, java roles) row {
		r.issuer = w.root
		return row{name: "a leaf " + name, keys: w.jks(w.issue(r)), java: java}
	}
	with := func(extension string, java roles) row {
		return leaf("with "+extension, request{extensions: hasNames + extension}, java)
	}
	named := func(names string, java roles) row {
		return leaf("for "+names, request{subject: "/CN=" + host, extensions: "subjectAltName=" + names}, java)
	}
	pinned := func(name string, r request) row {
		own := w.issue(r)
		return row{name: "a trusted leaf " + name, keys: w.jks(own), trust: w.trusting(own), java: always}
	}
	return []row{
		leaf("that has expired", request{flags: expired}, never),
		{name: "a leaf of version 1", keys: w.jks(w.sign(request{subject: "/CN=" + host, key: w.leafKey, issuer: w.root})), java: always},
		{name: "a leaf that signed itself", keys: w.jks(w.issue(request{})), java: never},
		with("extendedKeyUsage=serverAuth", asServer),
		with("extendedKeyUsage=clientAuth", asClient),
		with("extendedKeyUsage=anyExtendedKeyUsage", always),
		with("extendedKeyUsage=1.2.3.4", never),
		with("extendedKeyUsage=msSGC", asServer),
		with("keyUsage=critical,digitalSignature", always),
		with("keyUsage=keyEncipherment", never),
		leaf("of RSA for encipherment", request{key: w.rsaKey, extensions: hasNames + "keyUsage=keyEncipherment"}, never).
			but(&difference{asServer, "lacks digitalSignature"}),
		with("nsCertType=server", asServer),
		with("nsCertType=client", asClient),
		with("1.2.3.4=critical,ASN1:NULL", never),
		with("certificatePolicies=critical,1.2.3.4", always),
		with(isCA, always),
		named("IP:127.0.0.9", always),
		named("DNS:other.test", asClient),
		named("DNS:*.broker.test", always),
		named("DNS:kafka-*.BROKER.test", always),
		named("DNS:zk-*.broker.test", asClient),
		named("DNS:*.test", asClient),
		pinned("that signed itself", request{}),
		{"a trusted leaf of an untrusted root", w.jks(w.leaf), w.trusting(w.leaf), asServer, accepted},
		pinned("that has expired", request{flags: expired}),
		pinned("signed with SHA-1", request{flags: "-sha1"}),
		pinned("for signing code", request{extensions: hasNames + "extendedKeyUsage=codeSigning"}),
	}
}
