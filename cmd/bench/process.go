package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
)

// A process is a server on loopback.
type process struct {
	url string
	// stop ends it and waits. It may be called again.
	stop func()
}

var boundAddress = regexp.MustCompile(`127\.0\.0\.1:[1-9]\d*`)

// start runs a server and waits for it to log its address. Its later log lines pass through.
func start(cmd *exec.Cmd) (*process, error) {
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	var said strings.Builder
	log := bufio.NewReader(stderr)
	for !boundAddress.MatchString(said.String()) {
		line, err := log.ReadString('\n')
		said.WriteString(line)
		if err != nil {
			return nil, fmt.Errorf("%s ended before it listened: %w\n%s", cmd, cmd.Wait(), &said)
		}
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		// A server that fails under load shows as a wrong reply, or as missing records.
		_, _ = io.Copy(os.Stderr, log)
		_ = cmd.Wait()
	}()
	return &process{"http://" + boundAddress.FindString(said.String()), sync.OnceFunc(func() {
		if cmd.Process.Signal(os.Interrupt) != nil {
			_ = cmd.Process.Kill() // Windows has no interrupt to send
		}
		<-ended
	})}, nil
}
