//go:build cgo

package inprocess_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"example.com/minime"
	"example.com/minime/inprocess/internal/malloc"
	"example.com/minime/internal/testagent"
)

// measure counts what the process holds. Goroutines are counted by TestMain.
func measure(t *testing.T) map[string]int {
	runtime.GC()
	runtime.GC() // The second empties what the first took out of pools.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	count := func(pattern string) int {
		entries, err := filepath.Glob(pattern)
		if err != nil || len(entries) == 0 {
			t.Fatalf("%s: %v, with %d entries", pattern, err, len(entries))
		}
		return len(entries)
	}
	return map[string]int{
		"threads":          count("/proc/self/task/*"),
		"descriptors":      count("/proc/self/fd/*"),
		"bytes of Go heap": int(memory.HeapAlloc),
		"bytes of C heap":  malloc.InUse(),
	}
}

func TestAThousandCyclesLeakNothing(t *testing.T) {
	// glibc counts what a thread has freed, but keeps at hand, as in use. That would hide a small leak.
	const exact = "glibc.malloc.tcache_count=0"
	if os.Getenv("GLIBC_TUNABLES") != exact {
		t.Setenv("GLIBC_TUNABLES", exact)
		log, err := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$").CombinedOutput()
		if t.Logf("%s", log); err != nil {
			t.Error(err)
		}
		return
	}

	testagent.Folder(t, "", callThenEcho)
	withChild := minime.Definition{Hooks: minime.Hooks{PreToolUse: []minime.Hook{{Run: "true"}}}}
	act := minime.Func("act", "Acts.", func(context.Context, struct{}) (string, error) { return "acted", nil })
	cycles := func(n int) {
		for i := range n {
			options := []minime.Option{minime.WithTools(act)}
			if i%10 == 0 {
				options = append(options, withChild)
			}
			if got := answer(t, options...); got != "acted" {
				t.Fatalf("the answer is %q", got)
			}
		}
	}
	cycles(50) // Fills pools and caches.
	before := measure(t)
	cycles(1000)
	after := measure(t)

	// Go keeps the few threads that it starts for blocking calls, each with some memory of its own.
	slack := map[string]int{"threads": 8, "bytes of Go heap": 64 << 10, "bytes of C heap": 8 << 10}
	for what := range before {
		t.Logf("%s: %d before, %d after", what, before[what], after[what])
		if after[what] > before[what]+slack[what] {
			t.Errorf("%s leak", what)
		}
	}
}
