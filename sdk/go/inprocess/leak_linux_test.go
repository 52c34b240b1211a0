//go:build cgo

package inprocess_test

import (
	"context"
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
	testagent.Folder(t, `hooks: {pre_tool_use: [{run: "true"}]}`, callThenEcho)
	act := minime.Func("act", "Acts.", func(context.Context, struct{}) (string, error) { return "acted", nil })
	cycles := func(n int) {
		for range n {
			if got := answer(t, minime.WithTools(act)); got != "acted" {
				t.Fatalf("the answer is %q", got)
			}
		}
	}
	cycles(50) // Fills pools and caches.
	before := measure(t)
	cycles(1000)
	after := measure(t)

	// Go keeps the few threads that it starts for blocking calls, each with some memory of its own.
	slack := map[string]int{"threads": 8, "bytes of Go heap": 128 << 10, "bytes of C heap": 64 << 10}
	for what := range before {
		t.Logf("%s: %d before, %d after", what, before[what], after[what])
		if after[what] > before[what]+slack[what] {
			t.Errorf("%s leak", what)
		}
	}
}
