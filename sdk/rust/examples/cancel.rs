//! Stop a turn part-way. A cancel is a stop reason, and the text so far is kept.

use minime::{Agent, Event};

#[tokio::main]
async fn main() -> minime::Result<()> {
    let agent = Agent::start(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/agent.yaml")).await?;
    let mut turn = agent.stream("Count from 1 to 1000.");
    while let Some(event) = turn.next().await {
        if let Event::Text(_) = event? {
            turn.cancel(); // Dropping it would do too, but we want the reply.
        }
    }
    let reply = turn.reply().await?;
    println!("{} after {:?}", reply.stop_reason, reply.text);
    agent.close().await;
    Ok(())
}
