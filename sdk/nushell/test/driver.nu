# Performs a plan of the conformance suite with the public commands. conformance/README.md defines the steps.

use ../minime.nu

# Tags.
const MEMORY = 100
const BRANCH_ENDED = 101

# Steps run in several jobs, which share no variable. So one more job remembers the agent, the sessions and the turn.
def spawn-memory []: nothing -> int {
    job spawn {
        mut known: record = {}
        loop {
            match (job recv) {
                {key: $key, value: $value} => { $known = $known | merge {$key: $value} }
                {key: $key, asker: $asker} => {
                    {value: ($known | get --optional $key)} | job send $asker --tag $MEMORY
                }
            }
        }
    }
}

def remember [key: string]: any -> nothing { {key: $key, value: $in} | job send $env.MEMORY }

def recall [key: string]: any -> any {
    {key: $key, asker: (job id)} | job send $env.MEMORY
    (job recv --tag $MEMORY).value
}

def report [id: int, seen: record]: any -> nothing {
    print --no-newline $"({id: $id, ...$seen} | to json --raw)\n"
}

def act [callback: record, seen: record]: any -> any {
    report $callback.id $seen
    if $callback.onCancel? == null { perform-all $callback.steps? } else {
        # The cancel ends this job, so another watches for that. Nushell 0.111 would not run a `finally`.
        let function = job id
        job spawn {
            perform-all $callback.steps?
            while $function in (job list).id { sleep 10ms }
            perform-all $callback.onCancel
        }
        sleep 1hr
    }
    if $callback.throw? != null { error make {msg: $callback.throw} }
    $callback.answer?
}

def handler-of [step: record]: nothing -> any {
    if $step.permission? == null { return null }
    {|call, context| act $step.permission {...($call | select name arguments), sessionId: $context.session_id} }
}

def definition-of [step: record]: nothing -> record {
    let with_tools = $step.functions? | default [] | reduce --fold ($step.definition? | default {}) {|it, definition|
        let body = {|args, context|
            act $it {arguments: $args, sessionId: $context.session_id, callId: $context.call_id}
        }
        let tool = minime tool $it.name $it.description $body -p $it.parameters --no-confirm=($it.confirm? == false)
        $definition | add (if $it.agent? == null { [tools] } else { [agents $it.agent tools] }) $tool
    }
    $step.hooks? | default [] | reduce --fold $with_tools {|it, definition|
        let hook = {match: $it.match?, timeout: $it.timeout?, run: {|input| act $it {input: $input} }}
        $definition | add [hooks $it.event] ($hook | compact)
    }
}

def add [path: list<string>, item: record]: record -> record {
    let definition = $in
    let place = $path | into cell-path
    $definition | upsert $place ($definition | get --optional $place | append $item)
}

def id-of [name: string]: nothing -> string { (recall $"session ($name)").id? | default $name }

def target-of [step: record]: nothing -> record {
    recall (if $step.session? == null { "agent" } else { $"session ($step.session)" })
}

def start-agent [step: record]: nothing -> record {
    let define = definition-of $step
    let handler = handler-of $step
    match $step {
        {command: $command} => (minime spawn $command --define $define --on-permission $handler --cwd $step.cwd?)
        {url: $url} => (minime connect $url --token $step.token
            --define $define --on-permission $handler --cwd ($step.cwd? | default /))
        _ => (minime start $step.file? --define $define --on-permission $handler --cwd $step.cwd? --mm $step.mm?)
    }
}

def open-session [step: record]: nothing -> record {
    let define = definition-of $step
    let handler = handler-of $step
    let agent = recall agent
    let session = if $step.how == new {
        $agent | minime session new --define $define --on-permission $handler --cwd $step.cwd? --system $step.system?
    } else {
        $agent | (minime session resume (id-of $step.session) --history=($step.how == load)
            --define $define --on-permission $handler --cwd $step.cwd? --system $step.system?)
    }
    $session | remember $"session ($step.session)"
    {sessionId: $session.id, history: $session.history}
}

def start-turn [step: record]: nothing -> record {
    let target = target-of $step
    if $step.traceparent? != null { $env.TRACEPARENT = $step.traceparent }
    (minime turn start $step.prompt
        --agent (if $target.type == agent { $target })
        --session (if $target.type == session { $target })
        --attach ([] | append $step.images? | append $step.files?)
        --output $step.output?
        --timeout (if $step.timeout? != null { $step.timeout * 1sec }))
}

def describe-usage []: record -> record {
    upsert usage {|it| if $it.usage? != null { $it.usage | rename --block { str camel-case } } }
}

def describe-reply []: record -> record {
    update refused { get name } | describe-usage | rename --block { str camel-case }
}

def stream [step: record]: nothing -> record {
    let turn = start-turn $step
    $turn | remember turn
    if $step.on? == start { perform-all $step.steps? }
    let rows = $turn | minime turn events | generate {|row, awaited|
        if $row.type != $awaited { return {out: $row, next: $awaited} }
        perform-all $step.steps?
        if $step.leave? == true { {out: $row} } else { {out: $row, next: none} }
    } ($step.on? | default none) | where $step.record or $it.type == reply | collect

    let events = $rows | where type != reply | each {|row|
        let data = $row.data | default {}
        {...($row | select type text), name: $data.name?, status: $data.status?, kind: $data.sessionUpdate?}
    }
    {events: $events, reply: ($rows | where type == reply | each { get data | describe-reply } | get --optional 0)}
}

def parallel [branches: list<any>]: nothing -> nothing {
    let waiter = job id
    for steps in $branches { job spawn { perform-all $steps; true | job send $waiter --tag $BRANCH_ENDED } }
    for _ in $branches { job recv --tag $BRANCH_ENDED }
}

def perform [step: record]: nothing -> any {
    match $step.do {
        "start" => (start-agent $step | remember agent)
        "open" => (open-session $step)
        "run" => {reply: (start-turn $step | minime turn wait | describe-reply)}
        "stream" => (stream $step)
        "cancel" => (recall turn | minime cancel)
        "steer" => {injected: (target-of $step | minime steer $step.prompt)}
        "list" => {sessions: (recall agent | minime session list | get id)}
        "delete" => (recall agent | minime session delete (id-of $step.session))
        "close" => (target-of $step | minime close)
        "parallel" => (parallel $step.branches)
        "sh" => {status: (^sh -c $step.command | complete).exit_code}
        "exit" => (exit 0)
    }
}

def perform-all [steps: any]: any -> nothing {
    for step in ($steps | default []) {
        report $step.id (try { perform $step | default {} } catch {|error|
            {error: ($error | minime failure | default {bug: $error.rendered} | describe-usage)}
        })
    }
}

def main [plan: path]: nothing -> nothing {
    $env.MEMORY = spawn-memory
    perform-all (open $plan)
}
