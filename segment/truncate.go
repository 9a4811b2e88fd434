package segment

// Truncate drops the batch that holds offset and all after it. After an error it may be called again.
func (s *Segment) Truncate(offset int64) error {
	if offset >= s.end {
		return nil
	}
	left, err := s.extentBelow(offset)
	if err != nil {
		return err
	}
	last, err := s.offsets.Truncate(offset)
	if err != nil {
		return err
	}
	newest, err := s.times.Truncate(left.end)
	if err != nil {
		return err
	}
	if newest.TimestampMs >= left.newest.TimestampMs {
		left.newest = newest
	}
	if err := s.aborts.Truncate(left.end); err != nil {
		return err
	}
	if err := s.cutFile(left.size); err != nil {
		return err
	}
	s.indexedAt = last.Position
	s.setExtent(left)
	return nil
}

// cutFile drops what the file holds beyond size.
func (s *Segment) cutFile(size int64) error {
	return s.keepingModTime(func() error { return s.log.Truncate(size) })
}

// EndBelow returns what End would be after Truncate(offset).
func (s *Segment) EndBelow(offset int64) (int64, error) {
	if offset >= s.end {
		return s.end, nil
	}
	left, err := s.extentBelow(offset)
	return left.end, err
}

// extentBelow measures the batches that lie wholly below offset.
func (s *Segment) extentBelow(offset int64) (extent, error) {
	var cut int64
	err := s.walk(s.size, func(w *walker) (err error) {
		cut, err = w.locate(offset)
		return err
	})
	if err != nil {
		return extent{}, err
	}
	last, err := s.offsets.Floor(offset - 1)
	if err != nil {
		return extent{}, err
	}
	left, _, err := s.measure(last, cut)
	return left, err
}
