package main

import (
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// This file shows how far a long command has come.

const (
	// A step is first mentioned when it has taken slowStep, and then after each progressEvery.
	slowStep      = time.Second
	progressEvery = 5 * time.Second
)

// A progressLog logs the progress of steps that take long. It says nothing of quick ones.
type progressLog struct {
	log *slog.Logger
	// after is time.AfterFunc, except in tests. A timer is needed because some steps report only their start and end.
	after func(time.Duration, func()) *time.Timer

	mu      sync.Mutex
	running map[string]*runningStep
}

type runningStep struct {
	done, total int64
	mentioned   bool
	timer       *time.Timer
}

func newProgressLog(log *slog.Logger) *progressLog {
	return &progressLog{log: log, after: time.AfterFunc, running: map[string]*runningStep{}}
}

// report is a store.Progress.
func (p *progressLog) report(name string, done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	step := p.running[name]
	if step == nil {
		step = &runningStep{timer: p.after(slowStep, func() { p.mention(name) })}
		p.running[name] = step
	}
	step.done = done
	step.total = total
	if done < total {
		return
	}
	step.timer.Stop()
	delete(p.running, name)
	if step.mentioned {
		p.log.Info(name, "done", "100%")
	}
}

// mention logs how far a step has come, if it is still running.
func (p *progressLog) mention(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	step := p.running[name]
	if step == nil {
		return
	}
	step.mentioned = true
	step.timer.Reset(progressEvery)
	p.log.Info(name, "done", fmt.Sprintf("%d%%", 100*step.done/step.total))
}

// stop forgets the steps that have failed or were given up.
func (p *progressLog) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.running)
}
