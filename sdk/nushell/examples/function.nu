# Give the model a closure of this script, and get a typed answer back.
use ../minime.nu

let orders = [[id, state, carrier]; [A-1042, shipped, DHL]]

let order_status = minime tool order_status "Look up an order." --parameters (minime schema {id: string}) {|order|
    $orders | where id == $order.id
}

let answer = (minime run "Where is A-1042?"
    --define {system: "You answer questions about orders.", tools: [$order_status]}
    --output (minime schema {shipped: bool, carrier: string}))

if $answer.shipped { $"On its way with ($answer.carrier)" } else { "Not shipped yet" }
