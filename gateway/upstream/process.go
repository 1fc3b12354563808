package upstream

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// exitGrace is how long a child has to obey each request to exit.
const exitGrace = time.Second

// inherited are the only variables that a child gets from the gateway: what
// programs need to find themselves, their caches and the trusted certificates.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LC_ALL", "TZ",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
	"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE",
	"PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
}

// process is a running command, with all the processes that it starts.
type process struct {
	stdin, stdout, stderr *os.File
	group                 group
	exited                chan struct{} // closed when the group is gone and stderr has been read
	state                 *os.ProcessState
}

func startProcess(cfg *config.Server, dataDir string, keepLine func([]byte)) (_ *process, err error) {
	if err := refuseDataFolder(cfg, dataDir); err != nil {
		return nil, err
	}
	argv := cfg.Argv()
	cmd := exec.Command(argv[0], argv[1:]...) //nolint:gosec,noctx // an operator set it, and stop ends it
	cmd.Dir, cmd.Env = cfg.Dir, environment(cfg)

	// These are not cmd's own pipes, which Wait would close with output still unread.
	p := &process{exited: make(chan struct{})}
	var stdin, stdout, stderr *os.File
	var failures [3]error
	stdin, p.stdin, failures[0] = os.Pipe()
	p.stdout, stdout, failures[1] = os.Pipe()
	p.stderr, stderr, failures[2] = os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	if err = errors.Join(failures[:]...); err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
		p.group, err = startGroup(cmd)
	}
	if err != nil {
		closeAll(p.stdin, p.stdout, p.stderr)
		return nil, startError(cfg, err)
	}

	logged := make(chan struct{})
	go func() {
		defer close(logged)
		eachLine(p.stderr, 64<<10, func(line []byte, _ bool) { keepLine(line) })
	}()
	go func() {
		_ = cmd.Wait() // ProcessState says the same
		p.state = cmd.ProcessState
		p.group.kill()
		// A process that has left the group may still hold the pipes.
		awaits(logged)
		time.AfterFunc(exitGrace, func() { closeAll(p.stdout) })
		closeAll(p.stdin, p.stderr)
		close(p.exited)
	}()
	return p, nil
}

func environment(cfg *config.Server) []string {
	env := []string{} // nil would pass on all of the gateway's
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range config.Values(cfg.Env) {
		env = append(env, name+"="+value)
	}
	return env
}

func startError(cfg *config.Server, err error) error {
	if _, missing := os.Stat(cfg.Dir); cfg.Dir != "" && missing != nil {
		return fmt.Errorf("cannot start %q: its folder %s does not exist", cfg.Command[0].Value, cfg.Dir)
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	} else if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err
	}
	return fmt.Errorf("cannot start %q: %w", cfg.Command[0].Value, err)
}

// fate says what became of a process that has closed a pipe.
func (p *process) fate() string {
	if !awaits(p.exited) {
		return "closed its input or output"
	}
	return fmt.Sprintf("ended (%s)", p.state)
}

// stop asks the group to exit, ever less politely, and returns when it has.
func (p *process) stop() {
	closeAll(p.stdin)
	if !awaits(p.exited) {
		p.group.terminate()
		if !awaits(p.exited) {
			p.group.kill()
		}
	}
	<-p.exited
}

// awaits reports whether done is closed within exitGrace.
func awaits(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(exitGrace):
		return false
	}
}

func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close() // it fails only if it is closed already
	}
}

// eachLine calls use with each line of r, which it may keep. Of a line longer
// than limit it passes only the start, and skips the rest.
func eachLine(r io.Reader, limit int, use func(line []byte, whole bool)) {
	reader := bufio.NewReaderSize(r, 32<<10)
	var line []byte
	for skipping := false; ; {
		part, more, err := reader.ReadLine()
		if err != nil {
			return
		}
		if !skipping {
			line = append(line, part...)
			if skipping = len(line) > limit; skipping || !more {
				use(line, !skipping)
				line = nil
			}
		}
		skipping = skipping && more
	}
}
