//! An in-process agent leaves nothing behind. This test has a process to itself, since it counts what that holds.

#![cfg(all(test, target_os = "linux", target_env = "gnu"))]

use std::fs;
use std::path::Path;

use minime::{BuiltIn, Definition, Function, blocking};
use serde_json::json;

const CYCLES: usize = 1000;
/// Less than one allocation a cycle would take, at glibc's least size of 32 bytes.
const HEAP_SLACK: usize = 30 * CYCLES;

/// Opens an agent, runs a saved turn with a tool call on a scripted test double, and closes it.
fn cycle(definition: &Definition, home: &Path, prompt: &str) {
    let start = minime::Agent::in_process(definition.clone()).env("MM_HOME", home.to_str().unwrap());
    let agent = blocking::Agent::new(start.cwd(home)).unwrap();
    assert_eq!(agent.new_session().unwrap().run(prompt).unwrap().text.trim(), "pong");
}

fn entries(folder: &str) -> usize {
    fs::read_dir(folder).unwrap().count()
}

/// Waits for threads that have been told to end, and gives the number left.
fn threads(at_most: usize) -> usize {
    let counts = std::iter::repeat_with(|| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        entries("/proc/self/task")
    });
    counts.take(1200).find(|&count| count <= at_most).unwrap_or_else(|| entries("/proc/self/task"))
}

/// Bytes in use, SQLite's among them.
fn heap() -> usize {
    // SAFETY: it takes no argument, and locks what it reads.
    let usage = unsafe { libc::mallinfo2() };
    usage.uordblks + usage.hblkhd
}

#[test]
fn a_thousand_agents_leak_no_thread_descriptor_or_memory() {
    let home = tempfile::tempdir().unwrap();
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

    let threads_before = entries("/proc/self/task");
    run(50); // Fills what is made once for a process, such as tokio's signal pipe and the allocator's arenas.
    assert_eq!(threads(threads_before), threads_before);
    let (descriptors_before, heap_before) = (entries("/proc/self/fd"), heap());

    run(CYCLES);
    assert_eq!(threads(threads_before), threads_before);
    assert_eq!(entries("/proc/self/fd"), descriptors_before);
    let heap_after = heap();
    println!(
        "{threads_before} threads, {descriptors_before} descriptors, heap {heap_before} -> {heap_after} bytes"
    );
    assert!(heap_after < heap_before + HEAP_SLACK, "the heap grew from {heap_before} to {heap_after} bytes");
}
