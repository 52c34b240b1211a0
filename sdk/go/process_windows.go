package minime

import (
	"os"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// signalGroup kills the process, which is all that Windows can do.
func signalGroup(leader *os.Process, _ syscall.Signal) { _ = leader.Kill() }
