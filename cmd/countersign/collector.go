package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// This file tunes Go's garbage collector.

// leastGarbage is how much garbage may build up before a collection, however small the heap is.
const leastGarbage = 16 << 20

// largeHeap is the size from which garbage may add only an eighth to the heap, instead of a half.
const largeHeap = 64 << 20

// paceCollector makes the collector run when the garbage reaches leastGarbage plus half of what is in use.
// Go's default waits for as much garbage as is in use, which collects a small heap every few hundred calls,
// and doubles a large one. If GOGC is set, it applies instead.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(inUse)
	size := max(inUse[0].Value.Uint64()+inUse[1].Value.Uint64(), leastGarbage/4)
	percent := 50
	if size > largeHeap {
		percent = 12
	}
	debug.SetGCPercent(percent + int(100*leastGarbage/size)) //nolint:gosec // at most 400
	// Run again after the next collection, which finds this new object unused.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
