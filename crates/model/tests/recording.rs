//! Whatever a model writes, its recording plays back the same.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use mm_model::{Delta, End, Error, Http, Message, Model, Part, Recorder, Request, Settings, ToolCall};
use serde_json::{Value, json};

/// Text that YAML could take for something else.
const PIECES: [&str; 32] = [
    "",
    " ",
    "\n",
    "\r",
    "\t",
    "\0",
    "\u{1b}",
    "\u{85}",
    "\u{2028}",
    "\u{feff}",
    "🦀",
    "null",
    "~",
    "no",
    "true",
    "1.0",
    "0x1f",
    "1_000",
    ".inf",
    "- ",
    ": ",
    " #",
    "---",
    "...",
    "<<",
    "&a",
    "*a",
    "'",
    "\"",
    "\\",
    "[{",
    "a line that is long enough for a writer to think of folding it, once it has come  twice ",
];

/// A test double that says its prompt as a thought, as text, and in a call's arguments.
struct Parrot;

impl Model for Parrot {
    fn stream<'a>(&'a self, request: Request<'a>) -> BoxStream<'a, Result<Delta, Error>> {
        let [Message::User(parts)] = request.messages else { panic!("one prompt is expected") };
        let text = Part::join(parts);
        let arguments = json!({&text: [text, 1, -1.5, 2.0, u64::MAX, null, true, {}, []]});
        let call = ToolCall { id: ToolCall::new_id(), name: "tool".to_owned(), arguments, malformed: None };
        let end = End { calls: vec![call], ..End::default() };
        stream::iter([Delta::Thought(text.clone()), Delta::Text(text), Delta::End(end)].map(Ok)).boxed()
    }

    fn context(&self) -> Option<u64> {
        None
    }
}

async fn ask(model: &dyn Model, prompt: &str) -> Result<(String, String, Vec<Value>), Error> {
    let messages = [Message::User(vec![Part::Text(prompt.to_owned())])];
    let mut deltas =
        model.stream(Request { system: "", messages: &messages, tools: &[], required_tool: None });
    let (mut thought, mut text, mut arguments) = (String::new(), String::new(), Vec::new());
    while let Some(delta) = deltas.next().await {
        match delta? {
            Delta::Thought(more) => thought += &more,
            Delta::Text(more) => text += &more,
            Delta::End(end) => arguments.extend(end.calls.into_iter().map(|call| call.arguments)),
        }
    }
    Ok((thought, text, arguments))
}

#[tokio::test]
async fn any_text_survives_a_recording() {
    let mut rng = Rng::with_seed(1);
    let mixed = (0..500).map(|_| (0..rng.usize(2..6)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect());
    let prompts: Vec<String> = PIECES.into_iter().map(String::from).chain(mixed).collect();
    let dir = tempfile::tempdir().unwrap();
    let recorded = Recorder::create(&dir.path().join("take.yaml")).unwrap().wrap(Arc::new(Parrot));
    let mut replies = Vec::new();
    for prompt in &prompts {
        replies.push(ask(&*recorded, prompt).await.unwrap());
    }

    let settings = Settings { name: "script/take.yaml".to_owned(), ..Settings::default() };
    let script = mm_model::open(&settings, dir.path(), &BTreeMap::new(), &Http::new(Arc::default())).unwrap();
    for (prompt, reply) in prompts.iter().zip(replies) {
        assert_eq!(ask(&*script, prompt).await.unwrap(), reply, "{prompt:?}");
    }
}
