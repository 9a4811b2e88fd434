package network

import "io"

// plainSixteenths of a scratch buffer are encrypted for one write. Once sealed, they fit its second half.
const plainSixteenths = 7

// flushTLS sends the replies through one scratch buffer, however large their file ranges are.
func (w *Writer) flushTLS() error {
	size := len(w.buf)
	for _, s := range w.splices {
		size += s.data.Len()
	}
	// No larger than the replies need, or each stranger's login would take a whole one.
	w.takeScratch(min(scratchBytes, roundUp(size*16/plainSixteenths+1)))
	sent := 0
	for _, s := range w.splices {
		if err := w.encrypt(s.at-sent, copier(w.buf[sent:])); err != nil {
			return err
		}
		if err := w.encrypt(s.data.Len(), s.data); err != nil {
			return err
		}
		sent = s.at
	}
	if err := w.encrypt(len(w.buf)-sent, copier(w.buf[sent:])); err != nil {
		return err
	}
	return w.sendScratch()
}

type copier []byte

func (c copier) ReadAt(p []byte, from int64) (int, error) { return copy(p, c[from:]), nil }

func (w *Writer) encrypt(size int, from io.ReaderAt) error {
	sealBytes := len(w.scratch.bytes) / 16 * plainSixteenths
	for done := 0; done < size; {
		part := w.scratch.bytes[w.used:min(sealBytes, w.used+size-done)]
		if n, err := from.ReadAt(part, int64(done)); n < len(part) {
			return unreadable(from, err)
		}
		done += len(part)
		w.used += len(part)
		if w.used < sealBytes {
			continue
		}
		if err := w.sendScratch(); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) sendScratch() error {
	plain := w.scratch.bytes[:w.used]
	w.used = 0
	return w.tls.send(plain, w.scratch.bytes[len(w.scratch.bytes)/2:])
}
