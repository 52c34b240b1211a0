//! The Rust client's part in `make bench-clients`. `bench/clients.js` says what it must do.

use std::io::stdin;

use minime::{Agent, BoxError, Definition, Event, Function};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, file, prompt, words, calls] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: bench FILE PROMPT WORDS CALLS".into());
    };
    let noop = Function::new("noop", "Does nothing.", async |_: Nothing, _| Ok("ok")).confirm(false);
    let agent = Agent::start(file.as_str()).definition(Definition::new().tool(noop)).await?;

    let mut turn = agent.stream(prompt.as_str());
    let (mut events, mut text) = (0, String::new());
    while let Some(event) = turn.next().await {
        if let Event::Text(piece) = event? {
            if events == 0 {
                println!("text");
            }
            events += 1;
            text += &piece;
        }
    }
    let answered = turn.reply().await?.tool_calls.iter().filter(|call| call.output == "ok").count();
    assert!(
        text == "word ".repeat(words.parse()?) && answered == calls.parse::<usize>()?,
        "the reply is wrong"
    );

    println!("{events}");
    stdin().read_line(&mut String::new())?;
    agent.close().await;
    Ok(())
}
