//! Print the answer as it is written.

use std::io::{Write, stdout};

use minime::{Agent, BoxError, Event};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let agent = Agent::start(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/agent.yaml")).await?;
    let mut turn = agent.stream("Explain recursion in three sentences.");
    while let Some(event) = turn.next().await {
        if let Event::Text(text) = event? {
            print!("{text}");
            stdout().flush()?;
        }
    }
    println!();
    agent.close().await;
    Ok(())
}
