//go:build unix

package minime

import (
	"os"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func signalGroup(leader *os.Process, signal syscall.Signal) {
	if syscall.Kill(-leader.Pid, signal) != nil {
		_ = leader.Signal(signal) // It has left its group, or has just ended.
	}
}
