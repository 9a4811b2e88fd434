//go:build integration

package stores

import "strings"

func (w *workshop) javaFormats() (rows []row) {
	add := func(name string, java roles, keys, trust store) {
		rows = append(rows, row{name: name, keys: keys, trust: trust, java: java})
	}
	own := func(password string) string { return w.keyEntry("own", password, w.leaf, w.root) }
	root := trustEntry(w.root)
	stranger := w.issue(request{key: w.ecKey("P-256")})
	rsaLeaf := w.issue(request{issuer: w.root, key: w.rsaKey})
	for _, kind := range []string{"JKS", "JCEKS", "PKCS12"} {
		keys, trust := w.write(kind, password, own(password)), w.write(kind, password, root)
		add(kind, always, keys, trust)
		add(kind+" key store with a wrong password", never, keys.opened("wrong").withKeyPassword(password), trust)
		add(kind+" trust store with a wrong password", never, keys, trust.opened("wrong"))
		add(kind+" trust store without its password", map[bool]roles{true: always}[kind != "PKCS12"], keys, trust.opened(""))
		// Java's server would take the certificate, but its client shows only one whose issuer is named.
		rows = append(rows, row{kind + " key store as trust store", keys, keys, asServer, accepted})
		add(kind+" key store as trust store for a sibling", never, w.jks(rsaLeaf), keys)

		separate := w.write(kind, password, own("key-secret"), root)
		add(kind+" with a key password", always, separate.withKeyPassword("key-secret"), separate)
		add(kind+" without its key password", never, separate, trust)
		add(kind+" with a key password as trust store", always, w.jks(stranger), w.write(kind, password, w.keyEntry("x", "other", stranger)))
		add(kind+" with two kinds of key", always, w.write(kind, password, own(password), w.keyEntry("rsa", password, rsaLeaf)), trust)
		add(kind+" with a second key of another password", never, w.write(kind, password, own(password), w.keyEntry("x", "other", rsaLeaf)), trust)
		// A client goes by the issuers that the server names, and a server takes the first alias of a hash table.
		add(kind+" with a stranger's key behind", always, w.write(kind, password, w.keyEntry("ca", password, stranger), own(password)), trust)
		add(kind+" with a stranger's key ahead", asClient, w.write(kind, password, own(password), w.keyEntry("p", password, stranger)), trust)
		if kind != "JKS" {
			mixed := w.write(kind, password, "secret,a", own(password), "secret,z", root)
			add(kind+" with secret keys", always, mixed, mixed)
		}
	}
	for _, password := range []string{"pässwörd", "пароль-密码-🔑"} {
		add("JKS with the password "+password, always, w.write("JKS", password, own(password)), w.write("JKS", password, root))
	}
	for name, settings := range map[string][]string{
		"of Java 8":          {"certProtectionAlgorithm,PBEWithSHA1AndRC2_40", "keyProtectionAlgorithm,PBEWithSHA1AndDESede", "macAlgorithm,HmacPBESHA1"},
		"with RC4":           {"certProtectionAlgorithm,PBEWithSHA1AndRC4_40", "keyProtectionAlgorithm,PBEWithSHA1AndRC4_128", "macAlgorithm,HmacPBESHA224"},
		"with MD5 and DES":   {"certProtectionAlgorithm,PBEWithSHA1AndRC2_128", "keyProtectionAlgorithm,PBEWithMD5AndDES", "macAlgorithm,HmacPBESHA384"},
		"with other hashes":  {"certProtectionAlgorithm,PBEWithHmacSHA1AndAES_128", "keyProtectionAlgorithm,PBEWithHmacSHA512AndAES_256", "macAlgorithm,HmacPBESHA512"},
		"without a MAC":      {"macAlgorithm,NONE"},
		"without encryption": {"certProtectionAlgorithm,NONE"},
		"like cacerts":       {"certProtectionAlgorithm,NONE", "macAlgorithm,NONE"},
	} {
		var entries []string
		for _, setting := range settings {
			entries = append(entries, "set,"+setting)
		}
		keys, trust := w.write("PKCS12", password, append(entries, own(password))...), w.write("PKCS12", password, append(entries, root)...)
		add("PKCS12 "+name, always, keys, trust)
		inClear := strings.HasSuffix(settings[0], "ProtectionAlgorithm,NONE")
		add("PKCS12 "+name+", trusted without its password", map[bool]roles{true: always}[inClear], keys, trust.opened(""))
	}
	for _, kind := range []string{"JKS", "JCEKS", "PKCS12"} {
		made := store{kind: kind, path: w.newPath(), password: password}
		w.keytool(made.path, "-genkeypair -keyalg EC -dname CN="+host+" -storetype "+kind+" -keypass "+password)
		add(kind+" by keytool", always, made, made)
	}
	imported := store{kind: "JKS", path: w.newPath(), password: password} // PKCS#12, under Kafka's default type
	w.keytool(imported.path, "-importcert -file", w.root.path)
	add("a trust store by keytool", always, store{}, imported)
	return rows
}

func (w *workshop) opensslFormats() (rows []row) {
	own := w.issue(request{}) // which signed itself, so that one store serves both ends
	export := func(password, flags string) store {
		path := w.openssl("pkcs12 -export "+flags, "-inkey", own.key, "-in", own.path, "-certfile", w.root.path, "-passout", "pass:"+password)
		return store{kind: "PKCS12", path: path, password: password}
	}
	for _, flags := range []string{
		"", "-legacy", "-legacy -descert", "-nomac", "-certpbe NONE", "-noiter -nomaciter", "-name broker -caname root",
		"-macalg sha512 -keypbe AES-128-CBC", "-macalg sha512-256", "-LMK -CSP provider -keyex",
	} {
		keys := export(password, flags)
		rows = append(rows, row{name: "openssl pkcs12 " + flags, keys: keys, trust: keys, java: always})
	}
	unmarked := w.openssl("pkcs12 -export -nokeys -passout pass:"+password, "-in", w.root.path)
	lower := w.authority(request{extensions: isCA, issuer: w.root})
	leaf, issuers := w.issue(request{issuer: lower}), w.save(w.text(w.root.path, own.path, lower.path))
	chain := w.openssl("pkcs12 -export -passout pass:"+password, "-inkey", leaf.key, "-in", leaf.path, "-certfile", issuers)
	return append(rows,
		row{name: "openssl pkcs12 with a chain out of order", keys: store{kind: "PKCS12", path: chain, password: password}, java: always},
		row{name: "openssl pkcs12 -nokeys", trust: store{kind: "PKCS12", path: unmarked, password: password}, java: never},
		row{"openssl pkcs12 with a key in clear", export(password, "-keypbe NONE"), w.trusting(own), never, accepted},
		row{"openssl pkcs12 with an empty password", export("", ""), w.trusting(own), never, accepted},
		row{"openssl -legacy with an empty password", export("", "-legacy"), w.trusting(own), never, accepted},
		row{"openssl pkcs12 with a password outside ASCII", export("pässwörd", ""), w.trusting(own), never, accepted},
	)
}

func (w *workshop) pemFormats() (rows []row) {
	file := func(text string) store { return store{kind: "PEM", path: w.save(text)} }
	key, chain, root := w.text(w.leaf.key), w.text(w.leaf.path, w.root.path), w.text(w.root.path)
	for name, save := range map[string]func(string) string{
		"plain":     func(text string) string { return text },
		"with CRLF": func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"with BOM":  func(text string) string { return "\ufeff" + text },
		"with text": func(text string) string {
			return strings.ReplaceAll(text, "-----BEGIN", "Bag Attributes\n    localKeyID: 01 00\nsubject=CN = é\n-----BEGIN")
		},
		"with headers": func(text string) string {
			return strings.ReplaceAll(text, "BEGIN CERTIFICATE-----\n", "BEGIN CERTIFICATE-----\nIssued-By: us\n\n")
		},
		"with old labels": func(text string) string { return strings.ReplaceAll(text, " CERTIFICATE", " X509 CERTIFICATE") },
	} {
		rows = append(rows, row{name: "PEM " + name, keys: file(save(key + chain)), trust: file(save(root)), java: always})
	}
	encrypted := func(flags string) store {
		path := w.openssl("pkcs8 -topk8 -provider legacy -provider default -passout pass:"+password+" "+flags, "-in", w.leaf.key)
		return file(w.text(path) + chain).withKeyPassword(password)
	}
	for _, scheme := range []string{"PBE-SHA1-3DES", "PBE-MD5-DES", "PBE-SHA1-RC2-40", "PBE-SHA1-RC4-128"} {
		rows = append(rows, row{name: "PEM with " + scheme, keys: encrypted("-v1 " + scheme), java: always})
	}
	return append(rows,
		row{name: "PEM with the key last", keys: file(chain + key), java: always},
		row{name: "PEM with a wrong key password", keys: encrypted("-v1 PBE-SHA1-3DES").withKeyPassword("wrong"), java: never},
		row{name: "PEM with another's key", keys: file(w.text(w.root.key, w.leaf.path)), java: never},
		row{name: "PEM from x509 -trustout", trust: file(w.text(w.openssl("x509 -addtrust serverAuth -in", w.root.path))), java: always},
		row{name: "PEM with a damaged certificate", trust: file(root + strings.Replace(root, "\nMII", "\nAII", 1)), java: never},
		row{name: "PEM with PBES2", keys: encrypted("-v2 aes256"), java: never, differs: accepted},
		row{name: "PEM with PBES2 and 3DES", keys: encrypted("-v2 des3"), java: never, differs: accepted},
		row{name: "PEM with scrypt", keys: encrypted("-scrypt"), java: never, differs: accepted},
		row{name: "PEM with SEC 1", keys: file(w.text(w.openssl("ec -in", w.leaf.key)) + chain), java: never, differs: accepted},
		row{name: "PEM out of order", keys: file(key + root + w.text(w.leaf.path)), java: never, differs: accepted},
	)
}
