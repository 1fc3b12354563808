package store

import "io"

// Progress is told how far a long step has come. The step is a phrase such as "packing the log", and it has ended when
// done reaches total. It must be quick, since it may be called for every row.
type Progress func(step string, done, total int64)

// Report calls p, unless it is nil.
func (p Progress) Report(step string, done, total int64) {
	if p != nil {
		p(step, done, total)
	}
}

// during reports the start and the end of a step that cannot tell how far it has come.
func (p Progress) during(step string, do func() error) error {
	p.Report(step, 0, 1)
	if err := do(); err != nil {
		return err
	}
	p.Report(step, 1, 1)
	return nil
}

// counter starts a step of so many parts. It returns the function that adds to those that are done.
func (p Progress) counter(step string, total int64) (add func(parts int64)) {
	var done int64
	p.Report(step, done, total)
	return func(parts int64) {
		done += parts
		p.Report(step, done, total)
	}
}

// Reader returns a reader of size bytes that reports how many of them have been read.
func (p Progress) Reader(step string, from io.Reader, size int64) io.Reader {
	return io.TeeReader(from, byteCounter(p.counter(step, size)))
}

type byteCounter func(int64)

func (add byteCounter) Write(data []byte) (int, error) {
	add(int64(len(data)))
	return len(data), nil
}
