//! Decide which tool calls may run.

use minime::{Agent, Decision};

#[tokio::main]
async fn main() -> minime::Result<()> {
    let agent = Agent::start(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/agent.yaml"))
        .on_permission(async |call, _| {
            println!("The model asks for {} {}", call.name, call.arguments);
            match call.name.as_str() {
                "list_files" => Decision::Allow,
                _ => Decision::RefuseBecause("Only file names may be seen.".into()),
            }
        })
        .await?;
    println!("{}", agent.run("List the files under the path .").await?.text);
    agent.close().await;
    Ok(())
}
