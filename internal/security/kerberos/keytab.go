package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/keytab"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

const maxFileBytes = 4 << 20

// readFile refuses pipes and devices, which could block it or never end.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%q is not a regular file of at most %d MiB", path, maxFileBytes>>20)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	return data, errors.Join(err, file.Close())
}

// keytabFile follows the keys of one principal in a keytab.
type keytabFile struct {
	path  string
	owner Name

	mu   sync.Mutex // a leaf; guards the rest
	keys keyList
	read fs.FileInfo // of the file that keys are from; nil if it must be read again
}

// current returns the keys that the file has now. If it has none, as while it is being replaced, it returns the
// error together with the last that it had.
func (f *keytabFile) current() (keyList, error) {
	info, err := os.Stat(f.path)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && !f.isReadLocked(info) {
		err = f.readLocked(info)
	}
	if err != nil {
		return f.keys, fmt.Errorf("keytab %q: %w", f.path, err)
	}
	return f.keys, nil
}

func (f *keytabFile) isReadLocked(info fs.FileInfo) bool {
	return f.read != nil && os.SameFile(f.read, info) && f.read.ModTime().Equal(info.ModTime()) && f.read.Size() == info.Size()
}

func (f *keytabFile) readLocked(info fs.FileInfo) error {
	// A file that has just been written may change again within the same tick of its clock.
	const coarsestTick = 2 * time.Second
	recent := time.Since(info.ModTime()).Abs() < coarsestTick
	data, err := readFile(f.path)
	if err != nil {
		return err
	}
	keys, err := parseKeytab(data, f.owner)
	if err != nil {
		return err
	}
	f.keys, f.read = keys, info
	if recent {
		f.read = nil
	}
	return nil
}

func parseKeytab(data []byte, owner Name) (keyList, error) {
	var table keytab.Keytab
	if err := decode("the file", table.Unmarshal, data); err != nil {
		return nil, err
	}
	slices.SortStableFunc(table.Entries, func(a, b keytab.Entry) int { return cmp.Compare(b.KVNO, a.KVNO) })
	var keys keyList
	var names []string
	for _, entry := range table.Entries {
		name := Name{entry.Principal.Components, entry.Principal.Realm}
		k, err := newKey(entry.Key)
		if err != nil {
			continue
		}
		names = append(names, name.String())
		if name.Realm == owner.Realm && slices.Equal(name.Components, owner.Components) {
			keys = append(keys, k)
		}
	}
	if len(keys) == 0 {
		slices.Sort(names)
		names = slices.Compact(names)
		return nil, fmt.Errorf("it has no AES key for %q; it has such keys for %.100q", owner, names[:min(len(names), 5)])
	}
	return keys, nil
}

// keyList is a principal's keys, the newest first.
type keyList []key

// decrypt tries every key, because keytabs for Active Directory often have the wrong version numbers.
func (keys keyList) decrypt(data types.EncryptedData, usage uint32) ([]byte, error) {
	if _, known := cipherTypes[data.EType]; !known {
		return nil, errNotAES(data.EType)
	}
	for _, k := range keys {
		if plain, err := k.decrypt(data, usage); err == nil {
			return plain, nil
		}
	}
	return nil, fmt.Errorf("no key in the keytab opens it; it needs version %d of encryption type %d", data.KVNO, data.EType)
}

// requestedTypes lists first the types that there are keys for, as the KDC encrypts its reply with the first that it
// can. The others may serve for the session key.
func (keys keyList) requestedTypes() []int32 {
	var held, others []int32
	for _, id := range preferredTypes {
		if _, found := keys.newest(id); found {
			held = append(held, id)
		} else {
			others = append(others, id)
		}
	}
	return append(held, others...)
}

// newest returns the newest key of an encryption type.
func (keys keyList) newest(id int32) (key, bool) {
	if i := slices.IndexFunc(keys, func(k key) bool { return k.KeyType == id }); i >= 0 {
		return keys[i], true
	}
	return key{}, false
}
