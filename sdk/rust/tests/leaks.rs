//! An in-process agent leaves nothing behind. This test has a process to itself, since it counts what that holds.

#![cfg(test)]
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use minime::{BuiltIn, Definition, Function, blocking};
use serde_json::json;

const CYCLES: usize = 1000;
/// A leak in the rarer kind of cycle, which is one in ten, would leave a hundred blocks.
const BLOCK_SLACK: isize = 10;
/// A table that grew by a word each cycle would take twice this.
const BYTE_SLACK: isize = 4000;
/// glibc counts the free blocks that it caches for a thread as in use.
const HEAP_SLACK: usize = 256 << 10;

static LIVE_BLOCKS: AtomicIsize = AtomicIsize::new(0);
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BLOCKS.fetch_add(1, Relaxed);
        LIVE_BYTES.fetch_add(layout.size().cast_signed(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BLOCKS.fetch_sub(1, Relaxed);
        LIVE_BYTES.fetch_sub(layout.size().cast_signed(), Relaxed);
        unsafe { System.dealloc(block, layout) }
    }
}

/// Opens an agent, runs a saved turn with a tool call on a scripted test double, and closes it.
fn cycle(definition: &Definition, home: &Path, prompt: &str) {
    let start = minime::Agent::in_process(definition.clone()).env("MM_HOME", home.to_str().unwrap());
    let agent = blocking::Agent::new(start.cwd(home)).unwrap();
    assert_eq!(agent.new_session().unwrap().run(prompt).unwrap().text.trim(), "pong");
}

fn entries(folder: &str) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[derive(Debug)]
struct Held {
    threads: usize,
    descriptors: usize,
    blocks: isize,
    bytes: isize,
    /// All of the C heap, so with SQLite's memory.
    heap: usize,
}

impl Held {
    /// First waits for threads that have been told to end.
    fn once_down_to(threads: usize) -> Self {
        let deadline = Instant::now() + Duration::from_secs(60);
        while entries("/proc/self/task") > threads && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(50));
        }
        // SAFETY: it takes no argument, and locks what it reads.
        let heap = unsafe { libc::mallinfo2() };
        Self {
            threads: entries("/proc/self/task"),
            descriptors: entries("/proc/self/fd"),
            blocks: LIVE_BLOCKS.load(Relaxed),
            bytes: LIVE_BYTES.load(Relaxed),
            heap: heap.uordblks + heap.hblkhd,
        }
    }
}

#[test]
fn a_thousand_agents_leak_no_thread_descriptor_or_memory() {
    // In memory if it can be, since closing a store waits for the disk.
    let home = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let script = home.path().join("script.yaml");
    let replies = json!([
        {"when": "Function", "calls": [{"name": "ping", "arguments": {}}]},
        {"when": "Shell", "calls": [{"name": "shell", "arguments": {"command": "echo pong"}}]},
        {"echo": "input"},
    ]);
    fs::write(&script, replies.to_string()).unwrap();
    let definition = Definition::new()
        .model(format!("script/{}", script.display()))
        .tool(Function::new("ping", "Answers.", async |(), _| Ok("pong")))
        .tool(BuiltIn::Shell)
        .allow("shell");
    let run = |cycles| {
        (0..cycles)
            .for_each(|n| cycle(&definition, home.path(), if n % 10 == 0 { "Shell" } else { "Function" }))
    };

    let threads = entries("/proc/self/task");
    run(20); // Makes what is made once for a process, such as tokio's signal pipe.
    let before = Held::once_down_to(threads);
    run(CYCLES);
    let after = Held::once_down_to(threads);

    println!("before: {before:?}\nafter:  {after:?}");
    assert_eq!((after.threads, after.descriptors), (threads, before.descriptors));
    assert!(after.blocks - before.blocks <= BLOCK_SLACK);
    assert!(after.bytes - before.bytes <= BYTE_SLACK);
    assert!(after.heap <= before.heap + HEAP_SLACK);
}
