package throttle

import "sync"

// Seats bounds how many calls each caller has under way, however small they are and however long they take.
type Seats struct {
	// Each is the number of seats that one caller has.
	Each int

	mu    sync.Mutex
	taken map[Caller]int
}

// A Seat is one call's place among its caller's.
type Seat struct {
	among  *Seats
	caller Caller
}

// Take returns a seat, unless all of the caller's are taken. It never waits.
func (s *Seats) Take(caller Caller) (_ Seat, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.taken[caller]
	if taken >= s.Each {
		return Seat{}, false
	}
	if s.taken == nil {
		s.taken = map[Caller]int{}
	}
	s.taken[caller] = taken + 1
	return Seat{s, caller}, true
}

// Leave gives the seat back. Call it once.
func (s Seat) Leave() {
	s.among.mu.Lock()
	defer s.among.mu.Unlock()
	s.among.taken[s.caller]--
}
