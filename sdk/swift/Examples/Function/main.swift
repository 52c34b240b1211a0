// Give the model a function of this program, and get a typed answer back.
import MiniMe

struct Order: Decodable {
    let id: String
}

struct Delivery: Decodable {
    let shipped: Bool
    let carrier: String
}

let orderStatus = Tool.function("order_status", description: "Look up an order.") { (order: Order) in
    order.id == "A-1042" ? "Shipped with DHL." : "There is no such order."
}

let agent = try await Agent.start(Definition(system: "You answer questions about orders.", tools: [orderStatus]))
let delivery = try await agent.run("Where is A-1042?", output: Delivery.self).output
print(delivery.shipped ? "On its way with \(delivery.carrier)" : "Not shipped yet")
await agent.close()
