package network

import (
	"encoding/binary"
	"io"
	"slices"
	"time"
)

const (
	// From sendfileBytes up, a range is cheaper to send from its file than to gather.
	sendfileBytes = 32 << 10
	// scratchBytes holds small ranges that are not mapped, on their way to the socket.
	scratchBytes = 256 << 10
	// A connection keeps a reply buffer of up to keptReplyBytes between turns.
	keptReplyBytes = 16 << 10
)

// FileRange is part of a file that a reply carries without copying it.
type FileRange interface {
	io.ReaderAt
	Len() int
	// Mapped returns the bytes if they are mapped and likely in memory, or else nil.
	Mapped() []byte
	File() (fd uintptr, position int64)
}

// splice places a file range in the stream, before buf[at].
type splice struct {
	at   int
	data FileRange
}

// Writer collects replies and sends them together. One goroutine uses it at a time.
type Writer struct {
	socket  socketWriter
	tls     *tlsStream // nil for plaintext
	pool    *pool
	timeout time.Duration

	sendfileRefused func(cause error)

	buf        []byte
	splices    []splice
	frameStart int
	spliced    int // bytes of file ranges in the open frame

	gathered [][]byte
	scratch  *buffer
	used     int // of scratch
}

// Begin opens a frame. The caller appends to the result and passes it to End.
func (w *Writer) Begin() []byte {
	w.frameStart, w.spliced = len(w.buf), 0
	return append(w.buf, 0, 0, 0, 0)
}

// Splice puts data at the end of dst, which is the open frame so far. The
// range must stay valid until Flush returns.
func (w *Writer) Splice(dst []byte, data FileRange) {
	w.splices = append(w.splices, splice{len(dst), data})
	w.spliced += data.Len()
}

// End closes the frame that Begin opened.
func (w *Writer) End(dst []byte) {
	size := len(dst) - w.frameStart - sizePrefixBytes + w.spliced
	binary.BigEndian.PutUint32(dst[w.frameStart:], uint32(size))
	w.buf = dst
}

// Holds counts memory that stays in use until the collected replies are sent.
func (w *Writer) Holds(bytes int) { w.socket.unsent.bytes.Add(int64(bytes)) }

// Flush sends the collected replies. After an error the connection is unusable,
// as a frame may have been cut short.
func (w *Writer) Flush() error {
	if len(w.buf) == 0 {
		return nil
	}
	defer w.reset()
	w.Holds(cap(w.buf))
	if w.tls != nil {
		return w.flushTLS()
	}
	if w.hasBytesAfterSendfile() {
		w.socket.cork(true)
		defer w.socket.cork(false)
	}
	sent := 0
	for _, s := range w.splices {
		w.gather(w.buf[sent:s.at])
		sent = s.at
		if err := w.sendRange(s.data); err != nil {
			return err
		}
	}
	w.gather(w.buf[sent:])
	return w.sendGathered(false)
}

// hasBytesAfterSendfile reports whether a reply would leave in several packets, each of which wakes the
// peer: sendfile cannot be told that more follows, and from Fetch v12 on a few bytes always do.
func (w *Writer) hasBytesAfterSendfile() bool {
	return slices.ContainsFunc(w.splices, func(s splice) bool { return s.at < len(w.buf) && s.data.Len() >= sendfileBytes })
}

func (w *Writer) sendRange(data FileRange) error {
	if data.Len() >= sendfileBytes {
		return w.sendFile(data)
	}
	if mapped := data.Mapped(); mapped != nil {
		w.gather(mapped)
		return nil
	}
	return w.gatherCopy(data, 0)
}

// sendFile tries sendfile for each range anew, as another log directory may have another file system.
func (w *Writer) sendFile(data FileRange) error {
	if err := w.sendGathered(true); err != nil {
		return err
	}
	sent, err := w.socket.sendFile(data, w.timeout)
	if err == nil || !refusesSendfile(err) {
		return err
	}
	w.sendfileRefused(err)
	return w.gatherCopy(data, sent)
}

// gatherCopy passes the rest of a range through the scratch buffer.
func (w *Writer) gatherCopy(data FileRange, from int) error {
	if w.scratch == nil {
		w.takeScratch(scratchBytes)
	}
	for from < data.Len() {
		size := min(data.Len()-from, scratchBytes)
		if w.used+size > scratchBytes {
			if err := w.sendGathered(true); err != nil {
				return err
			}
		}
		copied := w.scratch.bytes[w.used : w.used+size]
		if n, err := data.ReadAt(copied, int64(from)); n < size {
			return unreadable(data, err)
		}
		w.used += size
		w.gather(copied)
		from += size
	}
	return nil
}

func (w *Writer) takeScratch(size int) {
	w.scratch = w.pool.allocate(size)
	w.Holds(size)
}

func (w *Writer) gather(bytes []byte) {
	if len(bytes) > 0 {
		w.gathered = append(w.gathered, bytes)
	}
}

// sendGathered writes what was gathered; more says that further bytes follow at once.
func (w *Writer) sendGathered(more bool) error {
	err := w.socket.sendBuffers(w.gathered, more, w.timeout)
	clear(w.gathered)
	w.gathered, w.used = w.gathered[:0], 0
	return err
}

func (w *Writer) reset() {
	w.socket.unsent.sent()
	clear(w.splices)
	clear(w.gathered)
	w.buf, w.splices, w.gathered, w.used = w.buf[:0], w.splices[:0], w.gathered[:0], 0
	if cap(w.buf) > keptReplyBytes {
		w.buf, w.splices, w.gathered = nil, nil, nil
	}
	if w.scratch != nil {
		w.pool.recycle(w.scratch)
		w.scratch = nil
	}
}
