package network

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// flood is a peer that always has more to read, which a socket's buffers cannot promise.
type flood struct {
	syscall.RawConn
	file *os.File
}

func (f flood) Read(step func(fd uintptr) bool) error {
	step(f.file.Fd())
	return nil
}

func TestATurnIsAsWideAsAskedAndNoWider(t *testing.T) {
	const frameBytes, frames = 100 << 10, 60
	payload, path := randomBytes(1, frameBytes-sizePrefixBytes), filepath.Join(t.TempDir(), "stream")
	must(t, os.WriteFile(path, bytes.Repeat(framed(payload), frames), 0o600))
	for name, test := range map[string]struct {
		wide            bool
		poolBytes       int64
		atLeast, atMost int
	}{
		"narrow":            {false, 64 << 20, 2, turnBytes / frameBytes},
		"wide":              {true, 64 << 20, 5, wideTurnBytes / frameBytes},
		"wide, but no room": {true, turnBytes, 1, turnBytes / frameBytes},
	} {
		file, err := os.Open(path)
		must(t, err)
		r := frameReader{
			raw: flood{file: file}, pool: &pool{limit: test.poolBytes}, limits: &Limits{MaxRequestBytes: frameBytes},
			admit: testSession{}.Admit, wantBytes: minBufferBytes, wide: test.wide,
		}
		r.readStep, r.timeout.set = r.readOnce, func(time.Time) error { return nil }
		most := 0
		for read := 0; read < frames; {
			_, err := r.fill(t.Context())
			must(t, err)
			for turn := 1; ; turn++ {
				frame, err := r.next()
				if must(t, err); frame == nil {
					break
				}
				if read, most = read+1, max(most, turn); !bytes.Equal(frame, payload) {
					t.Fatalf("%s: frame %d is damaged", name, read)
				}
			}
		}
		if r.release(); most < test.atLeast || most > test.atMost || r.pool.outstanding() != 0 {
			t.Errorf("%s: the widest turn had %d frames, and %d bytes are still lent", name, most, r.pool.outstanding())
		}
		must(t, file.Close())
	}
}
