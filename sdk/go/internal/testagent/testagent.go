// Package testagent sets up agents for tests. Their model is a script: a test double.
package testagent

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Folder makes a scratch folder with an agent.yaml that has these keys and plays this script.
// For the length of the test it is the working folder, and MM_HOME is in it.
func Folder(t *testing.T, keys, script string) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("MM_HOME", filepath.Join(dir, "home"))
	t.Setenv("MM_MODEL", "script/"+filepath.Join(dir, "script.yaml"))
	Write(t, "agent.yaml", "name: tested\n"+keys)
	Write(t, "script.yaml", script)
}

// Write makes a file.
func Write(t *testing.T, name, content string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// Output runs a command, which must succeed with nothing on stderr, and returns its stdout.
func Output(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%v: %v\n%s", command, err, &stderr)
	}
	return string(stdout)
}

// Build compiles a main package, and returns the executable.
func Build(t *testing.T, pkg string) string {
	t.Helper()
	executable := filepath.Join(t.TempDir(), "program")
	if log, err := exec.Command("go", "build", "-ldflags=-s", "-o", executable, pkg).CombinedOutput(); err != nil {
		t.Fatalf("go build %s: %v\n%s", pkg, err, log)
	}
	return executable
}
