package kerberos

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const distributionProfile = `# To opt out of the system crypto-policies, remove the symlink.
includedir DIR/conf.d/
includedir /var/empty/no-such-directory

[logging]
    default = FILE:/var/log/krb5libs.log

[libdefaults]
    ticket_lifetime = 24h 0m 0s
    default_realm* = EXAMPLE.TEST # ours
    dns_canonicalize_hostname = fallback
    default_ccache_name = KEYRING:persistent:%{uid}
;   clockskew = 1
    v4_name_convert = {
        host = {
            rcmd = host
        }
    }
    clockskew = 2m

[realms]
EXAMPLE.TEST = {
    auth_to_local_names = {
        kdc = nobody
    }
    kdc = one.example.test
    kdc = "tcp/two.example.test:750"
    kdc = https://proxy.example.test/KdcProxy
    kdc = [::1]
}
OTHER.TEST =
{
    kdc = a b:1 # two
}
`

func TestAProfileAsDistributionsAndWindowsWriteIt(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "conf.d"), 0o700))
	writeFile(t, dir+"/conf.d/domains.conf", []byte("[domain_realm]\n.other.test = OTHER.TEST\nown.other.test = EXAMPLE.TEST"))
	writeFile(t, dir+"/conf.d/domains.rpmsave", []byte("[libdefaults]\ndefault_realm = STALE.TEST"))
	text := "\ufeff" + strings.NewReplacer("DIR", dir, "\n", "\r\n").Replace(distributionProfile)
	p, err := loadProfile(dir + "/absent:" + writeFile(t, dir+"/krb5.conf", []byte(text)))
	must(t, err)

	if p.defaultRealm() != realm || p.clockSkew() != 2*time.Minute || !p.allows("dns_canonicalize_hostname") {
		t.Errorf("got %q", p)
	}
	got := slices.Concat(p.listedKDCs(realm), p.listedKDCs("OTHER.TEST"))
	if want := []string{"one.example.test:88", "two.example.test:750", "[::1]:88", "a:88", "b:1"}; !slices.Equal(got, want) {
		t.Errorf("the KDCs are %q, want %q", got, want)
	}
	for host, want := range map[string]string{"a.b.other.test": "OTHER.TEST", "own.other.test": realm, "another.test": ""} {
		if got := p.realmOf(host); got != want {
			t.Errorf("%s is in %q, want %q", host, got, want)
		}
	}
}

func TestUnusableProfiles(t *testing.T) {
	dir := t.TempDir()
	for want, path := range map[string]string{
		"does not exist":     dir + "/absent",
		"not a regular file": dir,
		"includes itself":    writeFile(t, dir+"/cycle", []byte("include "+dir+"/cycle")),
		"line 10: too many":  writeFile(t, dir+"/deep", []byte(strings.Repeat("a = {\n", 20))),
	} {
		_, err := loadProfile(path)
		wantError(t, err, want)
	}
}

func FuzzProfile(f *testing.F) {
	f.Add(distributionProfile, "a.example.test")
	f.Fuzz(func(t *testing.T, text, host string) {
		r := profileReader{
			values:   profile{},
			readFile: func(string) ([]byte, error) { return []byte(text), nil },
			readDir:  func(string) ([]fs.DirEntry, error) { return nil, fs.ErrNotExist },
		}
		if r.include("krb5.conf") != nil {
			return
		}
		r.values.listedKDCs(r.values.realmOf(host))
		if skew := r.values.clockSkew(); skew <= 0 {
			t.Errorf("the clock skew is %v", skew)
		}
	})
}
