//! Give the model a function of this program, and get a typed answer back.

use minime::{Agent, Definition, Function, Prompt};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Order {
    /// Such as A-1000.
    id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Shipment {
    shipped: bool,
    carrier: String,
}

#[tokio::main]
async fn main() -> minime::Result<()> {
    let order_status = Function::new("order_status", "Look up an order.", async |order: Order, _| {
        if order.id == "A-1042" { Ok("Shipped with DHL") } else { Err("There is no such order.".into()) }
    });
    let agent =
        Agent::start(Definition::new().system("You answer questions about orders.").tool(order_status))
            .await?;

    match agent.run(Prompt::new("Where is A-1042?").output()).await?.output {
        Shipment { shipped: true, carrier } => println!("On its way with {carrier}"),
        Shipment { shipped: false, .. } => println!("Not shipped yet"),
    }
    agent.close().await;
    Ok(())
}
