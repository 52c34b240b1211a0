# Stop a turn part-way. A cancel is a stop reason, and the text so far is kept.
use ../minime.nu

let turn = minime turn start "Count from 1 to 1000." --config ($env.FILE_PWD | path join agent.yaml)
for event in ($turn | minime turn events) {
    match $event.type {
        "text" => { $turn | minime cancel }
        "reply" => { print $"($event.data.stop_reason) after ($event.data.text | to json)" }
    }
}
