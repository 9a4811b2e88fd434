package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment"
)

const (
	dataDir          = "/data"
	ordersDir        = "/data/orders-0"
	ordersToken      = Token(0x1234_5678_9abc)
	latestGeneration = 1 << 40
)

var (
	ordersSegment = segment.Path(ordersDir, 0, segment.LogSuffix)
	ordersLog     = []logdir.Found{{Partition: kafka.Partition{Topic: "orders"}, Path: ordersDir}}
)

func noError(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

func entryAt(position int64, content string) Entry {
	return Entry{Partition: ordersLog[0].Partition, Token: ordersToken, Position: position, Batches: []byte(content)}
}

// frameOf is a file's first frame.
func frameOf(generation uint64, entries ...Entry) []byte {
	return frameAfter(extent{}, generation, entries...)
}

func frameAfter(known extent, generation uint64, entries ...Entry) []byte {
	frame := make([]byte, frameHeaderSize)
	for _, e := range entries {
		frame = append(e.appendHeader(frame, len(e.Batches)), e.Batches...)
	}
	sealFrame(frame, generation, known)
	return slices.Concat(frame, make([]byte, wholeBlocks(len(frame))-len(frame)))
}

// framesOf gives each letter a frame, and its place in the alphabet as its position.
func framesOf(generation uint64, letters string) (file []byte) {
	for _, letter := range letters {
		file = followedBy(file, generation, letter)
	}
	return file
}

// followedBy adds a frame whose write began when all before it was on disk.
func followedBy(file []byte, generation uint64, letter rune) []byte {
	known := extent{confirmed: int64(len(file))}
	return slices.Concat(file, frameAfter(known, generation, entryAt(int64(letter-'a'), string(letter))))
}

// diskWith durably holds a log with a token and one segment, and the journal's files.
func diskWith(tb testing.TB, segmentContent string, files ...[]byte) *memfs.FS {
	tb.Helper()
	mem := memfs.New()
	noError(tb, mem.Mkdir(dataDir), mem.Mkdir(ordersDir), mem.SyncDir("/"), mem.SyncDir(dataDir),
		ordersToken.Create(mem, ordersDir), vfs.ReplaceFile(mem, ordersSegment, []byte(segmentContent)))
	for i, data := range files {
		noError(tb, vfs.ReplaceFile(mem, filepath.Join(dataDir, logdir.JournalFiles[i]), data))
	}
	return mem
}

// scanned returns the content of all entries, end to end, and the damage.
func scanned(tb testing.TB, files ...[]byte) (content string, damage []Damage) {
	tb.Helper()
	damage, err := Scan(diskWith(tb, "", files...), dataDir, func(e Stored) error {
		file := files[slices.Index(logdir.JournalFiles[:], filepath.Base(e.Path))]
		if !bytes.HasPrefix(file[e.BatchesAt:], e.Batches) {
			tb.Errorf("%q is not at position %d of %s", e.Batches, e.BatchesAt, e.Path)
		}
		content += string(e.Batches)
		return nil
	})
	noError(tb, err)
	return content, damage
}

func withBitFlipped(data []byte, bit int) []byte {
	data = slices.Clone(data)
	data[bit/8] ^= 1 << (bit % 8)
	return data
}

func TestTheFormatIsTheManuals(t *testing.T) {
	e := Entry{Partition: kafka.Partition{Topic: "ab", Index: 4}, Token: 1, Base: 2, Position: 3, Batches: []byte("xyz")}
	frame := frameAfter(extent{confirmed: 6 * 4096, size: 7 * 4096}, 5, e)
	entry := "0000000000000001" + "0000000000000002" + "0000000000000003" + "00000004" + "00000003" + "02" + "6162" + "78797a"
	table := crc32.MakeTable(crc32.Castagnoli)
	want := fmt.Sprintf("4d524a4c"+"0001"+"00000048"+"0000000000000005"+"00000006"+"00000007"+"%08x%08x%s",
		crc32.Checksum(frame[34:72], table), crc32.Checksum(frame[:30], table), entry)
	if got := fmt.Sprintf("%x", frame[:72]); got != want || len(frame) != 4096 {
		t.Errorf("got %s in %d bytes, want %s", got, len(frame), want)
	}
}

func TestScanYieldsTheLatestGenerationsInOrder(t *testing.T) {
	older, newer := framesOf(latestGeneration-1, "ab"), framesOf(latestGeneration, "cd")
	stale := framesOf(latestGeneration-2, "xy")
	spent := slices.Clone(older)
	copy(spent, spentMark)
	overlapping := frameAfter(extent{confirmed: int64(len(newer))}, latestGeneration, entryAt(4, "e"))
	large := strings.Repeat("z", maxFrameSize-frameHeaderSize-entryHeaderSize-len("orders"))
	for name, tc := range map[string]struct {
		files [][]byte
		want  string
	}{
		"no files":               {nil, ""},
		"empty and zeros":        {[][]byte{nil, make([]byte, 3*vfs.BlockSize)}, ""},
		"in order":               {[][]byte{older, newer}, "abcd"},
		"the other way":          {[][]byte{newer, older}, "abcd"},
		"stale frames":           {[][]byte{slices.Concat(newer, stale)}, "cd"},
		"spent":                  {[][]byte{spent, newer}, "cd"},
		"torn entries":           {[][]byte{older, withBitFlipped(newer, 8*(vfs.BlockSize+frameHeaderSize))}, "abc"},
		"torn in the header":     {[][]byte{newer[:vfs.BlockSize+9]}, "c"},
		"torn among overlapping": {[][]byte{slices.Concat(newer, make([]byte, vfs.BlockSize), overlapping)}, "cde"},
		"torn after it":          {[][]byte{newer[:vfs.BlockSize+48]}, "c"},
		"the largest of sizes":   {[][]byte{slices.Concat(newer, frameOf(latestGeneration, entryAt(0, large)), newer)}, "cd" + large + "cd"},
	} {
		if got, damage := scanned(t, tc.files...); got != tc.want || damage != nil {
			t.Errorf("%s: got %.20q and damage %v, want %.20q", name, got, damage, tc.want)
		}
	}
}

func TestEveryFlippedBitBeforeTheLastFrameIsReported(t *testing.T) {
	file := framesOf(latestGeneration, "abc")
	const used = frameHeaderSize + entryHeaderSize + len("orders") + 1
	for frame, want := range []string{"bc", "ac"} {
		wantDamage := []Damage{{Path: "/data/millrace-journal-0", Position: int64(frame * vfs.BlockSize), Length: vfs.BlockSize}}
		for bit := range 8 * used {
			got, damage := scanned(t, withBitFlipped(file, 8*frame*vfs.BlockSize+bit))
			if got != want || !slices.Equal(damage, wantDamage) {
				t.Fatalf("bit %d of frame %d: got %q and damage %v", bit, frame, got, damage)
			}
		}
	}
}

func TestOtherDamageIsReported(t *testing.T) {
	zeroed := framesOf(latestGeneration, "abc")
	clear(zeroed[:vfs.BlockSize])
	reused := framesOf(latestGeneration, "abc")
	copy(reused[vfs.BlockSize:], framesOf(latestGeneration-2, "x"))
	rotten := withBitFlipped(framesOf(latestGeneration-1, "ab"), 8*(vfs.BlockSize+frameHeaderSize))
	rotten = append(rotten, frameAfter(extent{confirmed: int64(len(rotten))}, latestGeneration-1)...)
	for name, tc := range map[string]struct {
		files [][]byte
		want  string
	}{
		"the first block is lost":       {[][]byte{zeroed}, "bc"},
		"the end of the older file":     {[][]byte{rotten, framesOf(latestGeneration, "c")}, "ac"},
		"a lost write in a reused file": {[][]byte{reused}, "ac"},
		"the file is cut":               {[][]byte{frameAfter(extent{size: 2 * vfs.BlockSize}, latestGeneration, entryAt(0, "a"))}, "a"},
		"a malformed entry":             {[][]byte{frameOf(latestGeneration, entryAt(0, "a"), entryAt(-1, "b"))}, "a"},
	} {
		if got, damage := scanned(t, tc.files...); got != tc.want || len(damage) != 1 {
			t.Errorf("%s: got %q and damage %v", name, got, damage)
		}
	}
}

func asVersion(version uint16, frame []byte) []byte {
	binary.BigEndian.PutUint16(frame[versionAt:], version)
	binary.BigEndian.PutUint32(frame[headerCRCAt:], crc32.Checksum(frame[:headerCRCAt], castagnoli))
	return frame
}

func TestALaterVersionIsRefusedBeforeAnythingChanges(t *testing.T) {
	for _, later := range [][]byte{asVersion(2, framesOf(latestGeneration, "b")), []byte("MRJL\x00\x07 and another layout")} {
		mem := diskWith(t, "", framesOf(latestGeneration-1, "a"), later)
		mem.SetHook(func(op memfs.Op, path string) error {
			if op.Changes() {
				t.Errorf("%v of %s", op, path)
			}
			return nil
		})
		if _, err := Replay(mem, dataDir, ordersLog, &vfs.Commit{FS: mem}); !errors.Is(err, ErrVersion) {
			t.Errorf("got %v", err)
		}
	}
}

// hiding returns a frame of one entry, in which a client has put forged at the start of the second block.
func hiding(generation uint64, forged []byte) []byte {
	padding := strings.Repeat(" ", vfs.BlockSize-frameHeaderSize-entryHeaderSize-len("orders"))
	return frameOf(generation, entryAt(0, padding+string(forged)))
}

func TestRecordsInTheShapeOfFramesDoNothing(t *testing.T) {
	guess := entryAt(0, "forged")
	guess.Token = 99
	for name, forged := range map[string][]byte{
		"an early generation": frameOf(7, guess),
		"a late one":          frameOf(1<<63, guess),
		"a gap":               slices.Concat(frameOf(7, guess), make([]byte, vfs.BlockSize), frameOf(7, guess)),
		"a later version":     asVersion(2, frameOf(7, guess)),
		"the spent mark":      []byte(spentMark),
	} {
		headless := hiding(latestGeneration, forged)
		clear(headless[:512])
		for place, tc := range map[string]struct {
			file   []byte
			want   string
			damage int
		}{
			"in a torn first frame":    {headless, "", 0},
			"in a torn last frame":     {slices.Concat(framesOf(latestGeneration, "a"), headless), "a", 0},
			"in a stale frame":         {slices.Concat(framesOf(latestGeneration, "a"), hiding(latestGeneration-2, forged)[vfs.BlockSize:]), "a", 0},
			"in a damaged first frame": {followedBy(headless, latestGeneration, 'b'), "b", 1},
			"in a damaged middle one":  {followedBy(slices.Concat(framesOf(latestGeneration, "a"), headless), latestGeneration, 'b'), "ab", 1},
		} {
			if got, damage := scanned(t, tc.file); got != tc.want || len(damage) != tc.damage {
				t.Errorf("%s %s: got %.20q and damage %v", name, place, got, damage)
			}
		}
	}
}

// Every block claims to begin the largest frame. The reader must not check each claim, nor look inside the first.
func TestNoByteIsCheckedTwice(t *testing.T) {
	claim := frameOf(latestGeneration, entryAt(0, strings.Repeat("z", maxFrameSize-vfs.BlockSize/2)))[:vfs.BlockSize]
	file := followedBy(bytes.Repeat(claim, maxFrameSize/vfs.BlockSize), latestGeneration, 'a')
	copy(file[2*vfs.BlockSize:], framesOf(latestGeneration, "x"))
	if got, damage := scanned(t, file); got != "a" || len(damage) != 1 || damage[0].Length != maxFrameSize {
		t.Errorf("got %q and damage %v", got, damage)
	}
}

// FuzzReplay gives its input as a file, and as the entries of a frame whose checksums hold.
func FuzzReplay(f *testing.F) {
	f.Add(framesOf(latestGeneration, "ab"))
	f.Add(frameOf(1, entryAt(2, "cde"), entryAt(1, "x"), entryAt(1<<62, "far"))[frameHeaderSize:][:130])
	f.Add([]byte("MRJL\x00\x02"))
	f.Fuzz(func(t *testing.T, data []byte) {
		sealed := append(make([]byte, frameHeaderSize), data...)
		sealFrame(sealed, latestGeneration, extent{})
		for _, file := range [][]byte{data, sealed} {
			mem := diskWith(t, "ab", file)
			_, view, err := Preview(mem, dataDir, ordersLog)
			if errors.Is(err, ErrVersion) {
				continue
			}
			noError(t, err)
			promised := contentOf(t, view)
			replayOn(t, mem)
			if got := contentOf(t, mem); got != promised || len(got) > len("ab")+len(data) {
				t.Errorf("the segment has %q, and the preview had %q", got, promised)
			}
		}
	})
}
