package guard

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file runs a chain: it waits for memory, runs the local guardrails, and then asks outside services.

// A subject is the JSON that a chain checks. It is encoded only once the chain has its memory, so that a large message
// is not in memory twice while it waits.
type subject struct {
	size   int
	encode func() wire.Raw
}

func rawSubject(raw wire.Raw) subject { return subject{len(raw), func() wire.Raw { return raw }} }

func objectSubject(object wire.Object) subject { return subject{object.Size(), object.Raw} }

// run returns the subject as the chain changed it. The result is nil if no guardrail acted, or if one refused.
func (c Chain) run(ctx context.Context, call Call, s subject, check func(*pass, *node)) (wire.Raw, Report) {
	// Services are asked last, and no memory is reserved while they answer.
	firstAsk := slices.IndexFunc(c, func(r *compiledGuardrail) bool { return r.Action == config.Ask })
	if firstAsk < 0 {
		firstAsk = len(c)
	}
	var result wire.Raw
	var report Report
	for _, unpackLimit := range unpackSteps {
		var needsMemory bool
		result, report, needsMemory = c[:firstAsk].runLocal(ctx, call, s, unpackLimit, check)
		if !needsMemory {
			break
		}
	}
	for _, r := range c[firstAsk:] {
		if report.Stop != nil {
			break
		}
		asked := result
		if asked == nil {
			asked = s.encode()
		}
		changed, stop := r.ask(ctx, call, asked)
		if changed != nil || stop != nil {
			result = changed
			report.add(r, stop)
		}
	}
	return result, report
}

// add notes that a guardrail has acted. stop is nil unless it refused.
func (report *Report) add(r *compiledGuardrail, stop *Stop) {
	report.acted = append(report.acted, r.Name)
	report.Stop = stop
}

// runLocal waits for memory and then runs guardrails that ask no service. It waits for nothing once it has the memory,
// so it delays other checks only for as long as it works. If needsMemory is true, the subject has files that unpack to
// more than unpackLimit.
func (c Chain) runLocal(
	ctx context.Context, call Call, s subject, unpackLimit int64, check func(*pass, *node),
) (result wire.Raw, report Report, needsMemory bool) {
	if len(c) == 0 {
		return nil, report, false
	}
	maxValues, done, err := call.reserveMemory(ctx, s.size, unpackLimit)
	defer done()
	if err != nil {
		report.add(c[0], &Stop{Guardrail: c[0].Name, Cause: "did not get its turn in time"})
		return nil, report, false
	}

	current := s.encode()
	for _, r := range c {
		p := &pass{
			compiledGuardrail: r, harmlessNames: map[string]bool{},
			valuesLeft: maxValues, unpackLimit: unpackLimit, unpackLeft: unpackLimit,
		}
		changed, stop := p.apply(current, check)
		if stop != nil {
			report.add(r, stop)
			return nil, report, p.needsMemory
		}
		if changed != nil {
			current = changed
			result = changed
			report.add(r, nil)
		}
	}
	return result, report, false
}

// reserveMemory waits for memory to unpack files, and then for memory to decode JSON of a size. It returns the most
// values that may be decoded. done must be called, also after an error.
func (call Call) reserveMemory(
	ctx context.Context, size int, unpackLimit int64,
) (maxValues int64, done func(), err error) {
	caller := throttle.Caller{Agent: call.Principal.Agent.ID}
	files := unpacking.Share(caller)
	err = files.Reserve(ctx, unpackLimit)
	if err != nil || call.DecodeBudget == nil {
		return math.MaxInt64, files.Close, err
	}

	values := call.DecodeBudget.Share(caller)
	done = func() {
		values.Close()
		files.Close()
	}
	maxValues = cmp.Or(call.MaxValues, call.DecodeBudget.Largest)
	// This reserves as many values as the JSON could hold, since any of its strings may be JSON too.
	return maxValues, done, values.Reserve(ctx, min(maxValues, int64(size/len("0,"))))
}
