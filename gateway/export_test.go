package gateway

import (
	"strconv"
	"time"

	"github.com/countersign-mcp/countersign/gateway/throttle"
)

// This file gives the package's external tests access to a Gateway's internals.

// TimePolls returns a channel that ends a poll's wait for the call that it started.
func (g *Gateway) TimePolls() chan<- time.Time {
	over := make(chan time.Time)
	g.after = func(time.Duration) <-chan time.Time { return over }
	return over
}

// LimitCalls sets how many calls an agent may have under way at one server.
func (g *Gateway) LimitCalls(each int) { g.slots.Each = each }

// FillMemory takes, for an agent, all the memory for requests that it may have. Call release to give that back.
func (g *Gateway) FillMemory(agent string) (release func()) {
	var usages []*throttle.Usage
	for server := range 3 {
		usage := g.memory.Open(throttle.Caller{Agent: agent, Server: strconv.Itoa(server)})
		for usage.TryCharge(1 << 10) {
		}
		usages = append(usages, usage)
	}
	return func() {
		for _, usage := range usages {
			usage.Close()
		}
	}
}

// BeforeEachTimer runs do whenever the gateway starts a timer.
func (g *Gateway) BeforeEachTimer(do func()) {
	g.after = func(d time.Duration) <-chan time.Time {
		do()
		return time.After(d)
	}
}
