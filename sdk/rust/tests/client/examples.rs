//! Runs each example as it is.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Scratch, built, call};

fn output_of(example: &str, script: Value) -> String {
    let scratch = Scratch::new(script);
    scratch.write("note.txt", "Buy milk");
    let mut command = Command::new(built("examples").join(example));
    let output = command.current_dir(scratch.dir()).env_clear().envs(scratch.env()).output();
    let output = output.expect("`cargo test` builds the examples unless it is told which test to run");
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr)), (Some(0), "".into()));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn run() {
    assert_eq!(output_of("run", json!([{"text": "Paris"}])), "Paris\n");
}

#[test]
fn stream() {
    assert_eq!(output_of("stream", json!([{"text": ["It calls ", "itself."]}])), "It calls itself.\n");
}

#[test]
fn cancel() {
    assert_eq!(output_of("cancel", json!([{"text": ["1", {"pause": 600}, "2"]}])), "cancelled after \"1\"\n");
}

#[test]
fn confirm() {
    let mut list = call("list_files", json!({}));
    list["when"] = "Only file names".into();
    let output = output_of(
        "confirm",
        json!([call("read_file", json!({"path": "note.txt"})), list, {"echo": "input"}]),
    );
    let (questions, answer) = output.split_once("The model asks for list_files {}\n").unwrap();
    assert_eq!(questions, "The model asks for read_file {\"path\":\"note.txt\"}\n");
    assert!(answer.contains("note.txt"), "{answer}");
}

#[test]
fn function() {
    let mut answer = call("final_answer", json!({"shipped": true, "carrier": "DHL"}));
    answer["when"] = "DHL".into();
    let script = json!([call("order_status", json!({"id": "A-1042"})), answer]);
    assert_eq!(output_of("function", script), "On its way with DHL\n");
}
