//! Seeded properties of reading a response. What each server's quirks mean is tested through `mm`.

use fastrand::Rng;
use serde_json::{Value, json};

use super::reader::{Fault, HOLD_LIMIT, Reader};
use crate::{Api, Delta};

const APIS: [Api; 3] = [Api::Chat, Api::Anthropic, Api::Responses];
const PIECES: [&str; 12] = ["a", " ", "\n", "\"", "\\", "é", "語", "🦀", "\u{2028}", "</thin", "data:", "}"];

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    thought: String,
    text: String,
    calls: Vec<(String, Value)>,
    fault: Option<Fault>,
}

fn read<'a>(api: Api, reads: impl IntoIterator<Item = &'a [u8]>) -> Outcome {
    let mut reader = Reader::new(api);
    let fault =
        reads.into_iter().try_for_each(|bytes| reader.push(bytes)).and_then(|()| reader.close()).err();
    let mut outcome = Outcome { fault, ..Outcome::default() };
    let mut ends = 0;
    while let Some(delta) = reader.pop() {
        assert_eq!(ends, 0, "a delta follows the end");
        match delta {
            Delta::Thought(thought) => outcome.thought += &thought,
            Delta::Text(text) => outcome.text += &text,
            Delta::End(end) => {
                assert!(end.calls.iter().all(|call| call.arguments.is_object() && !call.id.is_empty()));
                outcome.calls = end.calls.into_iter().map(|call| (call.name, call.arguments)).collect();
                ends += 1;
            }
        }
    }
    assert_eq!(ends == 1, outcome.fault.is_none(), "there must be an end or a fault");
    outcome
}

fn words(rng: &mut Rng) -> String {
    (0..rng.usize(..8)).fold("w".to_owned(), |words, _| words + PIECES[rng.usize(..PIECES.len())])
}

fn split<'a, T>(rng: &mut Rng, mut rest: &'a [T]) -> Vec<&'a [T]> {
    let longest = 1 << rng.u32(..8);
    std::iter::from_fn(|| rest.split_off(..rng.usize(1..=longest).min(rest.len().max(1)))).collect()
}

fn chunks(rng: &mut Rng, text: &str) -> Vec<String> {
    split(rng, &text.chars().collect::<Vec<_>>()).into_iter().map(String::from_iter).collect()
}

fn any_reply(rng: &mut Rng) -> Outcome {
    let calls = (0..rng.usize(..4)).map(|_| (format!("tool{}", rng.u8(..2)), json!({"key": words(rng)})));
    Outcome { calls: calls.collect(), thought: words(rng), text: words(rng), fault: None }
}

/// In one of the many ways in which servers mark reasoning and calls.
fn chat_events(rng: &mut Rng, reply: &Outcome) -> Vec<Value> {
    let (thought, text) = (&reply.thought, &reply.text);
    let keyed = match rng.u8(..3) {
        0 => vec![("content", format!("\n<think>{thought}</think>\n\n{text}"))],
        1 => vec![("reasoning", thought.clone()), ("content", text.clone())],
        _ => vec![("reasoning_content", thought.clone()), ("content", text.clone())],
    };
    let mut deltas = Vec::new();
    for (key, text) in keyed {
        deltas.extend(chunks(rng, &text).into_iter().map(|piece| json!({key: piece})));
    }
    let (indexing, has_ids, repeats) = (rng.usize(..3), rng.bool(), rng.bool());
    for (number, (name, arguments)) in reply.calls.iter().enumerate() {
        for (place, piece) in chunks(rng, &arguments.to_string()).into_iter().enumerate() {
            let is_named = place == 0 || repeats;
            let index = [Some(number), Some(0), None][indexing];
            let id = if has_ids && is_named { format!("id{number}") } else { String::new() };
            let function = json!({"name": if is_named { name } else { "" }, "arguments": piece});
            deltas.push(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}));
        }
    }
    let events = deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    events.chain([json!({"choices": [{"delta": {}, "finish_reason": "stop"}]})]).collect()
}

fn anthropic_events(rng: &mut Rng, reply: &Outcome) -> Vec<Value> {
    let prose = [("thinking", &reply.thought), ("text", &reply.text)];
    let prose = prose.into_iter().map(|(key, text)| (json!({"type": key}), key, text.clone()));
    let calls = reply.calls.iter().enumerate().map(|(number, (name, arguments))| {
        (
            json!({"type": "tool_use", "id": format!("id{number}"), "name": name}),
            "partial_json",
            arguments.to_string(),
        )
    });
    let mut events = Vec::new();
    for (index, (block, key, text)) in prose.chain(calls).enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        let delta = |piece| json!({"type": "content_block_delta", "index": index, "delta": {key: piece}});
        events.extend(chunks(rng, &text).into_iter().map(delta));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}));
    events
}

fn responses_events(rng: &mut Rng, reply: &Outcome) -> Vec<Value> {
    let mut events = Vec::new();
    for (kind, text) in [("reasoning_summary_text", &reply.thought), ("output_text", &reply.text)] {
        let delta = |piece| json!({"type": format!("response.{kind}.delta"), "delta": piece});
        events.extend(chunks(rng, text).into_iter().map(delta));
    }
    for (name, arguments) in &reply.calls {
        let item = json!({"type": "function_call", "name": name, "arguments": arguments.to_string()});
        events.push(json!({"type": "response.output_item.done", "item": item}));
    }
    events.push(json!({"type": "response.completed", "response": {}}));
    events
}

fn events(rng: &mut Rng, api: Api, reply: &Outcome) -> Vec<Value> {
    match api {
        Api::Chat => chat_events(rng, reply),
        Api::Anthropic => anthropic_events(rng, reply),
        Api::Responses => responses_events(rng, reply),
    }
}

/// In one of the forms that the standard allows.
fn encode(rng: &mut Rng, events: &[Value]) -> Vec<u8> {
    let end = ["\n", "\r\n", "\r"][rng.usize(..3)];
    let mut stream = ["", "\u{feff}"][rng.usize(..2)].to_owned();
    for event in events {
        let json = if rng.bool() { format!("{event:#}") } else { event.to_string() };
        stream.extend(json.split('\n').map(|line| format!("data:{}{line}{end}", ["", " "][rng.usize(..2)])));
        stream += &["", ": ping\n", "id: 7\n", "event: message\n"][rng.usize(..4)].replace('\n', end);
        stream += end;
    }
    stream.into_bytes()
}

fn for_each_case(mut check: impl FnMut(&mut Rng, Api, u64)) {
    for seed in 0..200 {
        APIS.into_iter().for_each(|api| check(&mut Rng::with_seed(seed), api, seed));
    }
}

#[test]
fn any_split_of_the_bytes_gives_the_reply() {
    for_each_case(|rng, api, seed| {
        let reply = any_reply(rng);
        let events = events(rng, api, &reply);
        let bytes = encode(rng, &events);
        assert_eq!(read(api, split(rng, &bytes)), reply, "{api:?}, seed {seed}");
    });
}

#[test]
fn a_stream_that_is_cut_before_its_last_event_is_a_fault() {
    for_each_case(|rng, api, seed| {
        let reply = any_reply(rng);
        let events = events(rng, api, &reply);
        let bytes = encode(rng, &events);
        let last_brace = bytes.iter().rposition(|&byte| byte == b'}').unwrap();
        let outcome = read(api, [&bytes[..rng.usize(..=last_brace)]]);
        assert!(outcome.fault.is_some() && reply.text.starts_with(&outcome.text), "{api:?}, seed {seed}");
    });
}

#[test]
fn damaged_bytes_never_panic_and_read_the_same_in_any_split() {
    for_each_case(|rng, api, seed| {
        let reply = any_reply(rng);
        let events = events(rng, api, &reply);
        let mut bytes = encode(rng, &events);
        for _ in 0..1 << rng.u32(..8) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        assert_eq!(read(api, split(rng, &bytes)), read(api, [&bytes[..]]), "{api:?}, seed {seed}");
    });
}

#[test]
fn events_in_any_order_with_fields_of_any_type_never_panic() {
    fn damage(rng: &mut Rng, value: &mut Value) {
        let junk = [json!(null), json!(-1), json!(u64::MAX), json!(""), json!([[]]), json!({}), json!(true)];
        match value {
            _ if rng.u8(..40) == 0 => *value = junk[rng.usize(..junk.len())].clone(),
            Value::Array(items) => items.iter_mut().for_each(|item| damage(rng, item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| damage(rng, field)),
            _ => {}
        }
    }
    for_each_case(|rng, api, seed| {
        let reply = any_reply(rng);
        let mut events = events(rng, api, &reply);
        rng.shuffle(&mut events);
        events.iter_mut().for_each(|event| damage(rng, event));
        let bytes = encode(rng, &events);
        assert_eq!(read(api, split(rng, &bytes)), read(api, [&bytes[..]]), "{api:?}, seed {seed}");
    });
}

#[test]
fn a_line_that_never_ends_is_refused_at_the_limit() {
    let mebibyte = vec![b'x'; 1 << 20];
    let reads = std::iter::repeat_n(&mebibyte[..], (HOLD_LIMIT >> 20) + 1);
    assert_eq!(read(Api::Chat, [&b"data: {}\n\n"[..]].into_iter().chain(reads)).fault, Some(Fault::TooLong));
}
