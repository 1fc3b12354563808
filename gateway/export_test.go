package gateway

import "time"

// TimePolls returns a channel that ends a poll's wait for the call that it started.
func (g *Gateway) TimePolls() chan<- time.Time {
	over := make(chan time.Time)
	g.after = func(time.Duration) <-chan time.Time { return over }
	return over
}

// Seat sets how many calls an agent may have under way at one server.
func (g *Gateway) Seat(each int) { g.seats.Each = each }
