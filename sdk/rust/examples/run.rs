//! Run one prompt and print the answer, with no `async`.

use minime::blocking::Agent;

fn main() -> minime::Result<()> {
    let agent = Agent::start(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/agent.yaml"))?;
    println!("{}", agent.run("What is the capital of France?")?.text);
    Ok(())
}
