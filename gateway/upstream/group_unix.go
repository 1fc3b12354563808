//go:build unix

package upstream

import (
	"os/exec"
	"syscall"
)

// group is a process group, named by its leader.
type group struct{ leader int }

func startGroup(cmd *exec.Cmd) (group, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return group{}, err
	}
	return group{cmd.Process.Pid}, nil
}

// Signalling fails only when no member is left.
func (g group) terminate() { _ = syscall.Kill(-g.leader, syscall.SIGTERM) }
func (g group) kill()      { _ = syscall.Kill(-g.leader, syscall.SIGKILL) }
