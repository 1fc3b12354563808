package store

// Progress is told how far a long step has come. The step is a phrase such as "packing the log", and it has ended when
// done reaches total. It must be quick, since it may be called for every row.
type Progress func(step string, done, total int64)

// Report calls p, unless it is nil.
func (p Progress) Report(step string, done, total int64) {
	if p != nil {
		p(step, done, total)
	}
}
