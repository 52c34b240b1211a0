# What the conformance scenarios cannot reach: pipelines, errors, and the life of jobs.

use std/assert
use ../minime.nu
use support.nu *

const MODULE = path self ../minime.nu
const ECHO = {echo: input, repeat: true}
const STALLS = {when: Count, text: [one {pause: 600} two]}
const ERASE = {tools: [{name: erase, description: "Erases.", run: "touch erased"}]}

export def "test the pipeline joins the prompt" [] {
    script $ECHO
    "Buy milk" | save a.txt
    "system: Be brief." | save a.yaml
    assert equal (open a.txt | minime run Summarise --config a.yaml) "Summarise\n\nBuy milk"
    assert equal ("Only this" | minime run) "Only this"
    assert equal ([Once] | each {|question| minime run $question }) [Once]
    assert equal ([[a]; [1]] | minime stream Sum | get text | str join) "Sum\n\n[{\"a\":1}]"
    assert str contains ("é, as bytes" | into binary | minime run Read) "é, as bytes"
}

export def "test text stays text" [] {
    script $ECHO
    let text = r#'\ud83d \\ud83d $(touch x) (rm *) ~ * {a: 1}'# + "\u{0}\e[31m"
    "Buy milk" | save "a [b]*.txt"
    assert equal (minime run $text) $text
    assert str contains (minime run Read --attach ["a [b]*.txt"]) "Buy milk"
}

export def "test a failed model raises" [] {
    script {error: {kind: auth, status: 401, message: "Wrong \e[2J key"}}
    let failure = fails model "Wrong \u{fffd}\\[2J key" { minime run Hi --full }
    assert equal [$failure.cause $failure.status] [auth 401]
    fails model Wrong { minime stream Hi | where type == text | each { $in.text } }
}

export def "test a bad file raises" [] {
    "sytem: Be brief." | save a.yaml
    fails config 'a\.yaml.*sytem' { minime run Hi --config a.yaml }
    fails config 'none\.yaml' { minime run Hi --config none.yaml }
}

export def "test a limit raises unless full" [] {
    script {...(call list_files), repeat: true}
    let define = minime define --tools [list_files] --yolo --limits {steps: 2}
    let failure = fails limit steps { minime run Go --define $define }
    fails limit steps { minime stream Go --define $define }
    let reply = minime run Go --define $define --full
    assert equal $reply.stop_reason max_turn_requests
    assert equal $failure.usage $reply.usage
    assert equal (minime stream Go --define $define --full | last).data.stop_reason max_turn_requests
}

export def "test a timeout raises unless full" [] {
    script $STALLS
    fails cancelled timeout { minime run Count --timeout 100ms }
    assert equal (minime run Count --timeout 0sec --full).stop_reason cancelled
}

export def "test a blocked prompt raises" [] {
    script $ECHO
    let hooks = {user_prompt_submit: [{|input| {decision: block, reason: $"No ($input.prompt)"} }]}
    fails blocked "No secrets" { minime run secrets --define {hooks: $hooks} }
}

export def "test a hook halts the turn" [] {
    script (call erase) {text: Never}
    let define = $ERASE | insert hooks {pre_tool_use: [{ {continue: false, stopReason: Enough} }]}
    let reply = minime run Go --define $define --full
    assert equal ($reply | select stop_reason reason text) {stop_reason: refusal, reason: Enough, text: ""}
}

export def "test a call that nobody could allow raises" [] {
    script (call erase) {text: Done}
    fails refused erase { minime run Go --define $ERASE }
    assert equal (minime run Go --define $ERASE --on-permission { false }) Done
    assert not ("erased" | path exists)
}

export def "test a full reply warns once of refusals" [] {
    script (call erase) (call erase) {text: Done}
    let code = $"use ($MODULE | to nuon); minime run Go --full --define ($ERASE | to nuon) | get refused | length"
    let ended = ^$nu.current-exe --no-config-file -c $code | complete
    assert equal $ended.stdout "2\n"
    assert equal ($ended.stderr | lines | each { "nobody could be asked" in $in }) [true]
}

export def "test dropping a stream ends its agent" [] {
    script $STALLS
    assert equal (minime stream Count | first 1) [{type: text, text: one, data: null}]
    await-no-job
}

export def "test a session is cancelled with its queue" [] {
    script $STALLS {when: Again, text: "Still here"}
    let chat = minime start | minime session new
    let turns = [(minime turn start Count --session $chat) (minime turn start Count --session $chat)]
    $chat | minime cancel
    assert equal ($turns | each { minime turn wait }).stop_reason [cancelled cancelled]
    assert equal (minime run Again --session $chat) "Still here"
    $chat.agent | minime close
}

export def "test an unread turn does not hold up the next" [] {
    script {text: [{text: ("" | fill --width 4000 --character x), times: 2000}]} {text: Next}
    let chat = minime start | minime session new
    let unread = minime turn start Flood --session $chat
    assert equal (minime run Again --session $chat) Next
    assert equal ($unread | minime turn wait | get text | str length) 8_000_000
    $chat.agent | minime close
}

export def "test turns overlap under par-each" [] {
    script (call meet) {echo: conversation}
    let meet = minime tool meet "Waits for the others." {|_, context|
        touch $"($context.session_id).here"
        until "all to arrive" { (glob *.here | length) == 3 }
    }
    let agent = minime start --define {tools: [$meet]}
    let replies = [a b c] | par-each --threads 3 --keep-order { minime run --agent $agent --full }
    assert equal $replies.text [a b c]
    assert equal ($replies.tool_calls | flatten).status [completed completed completed]
    $agent | minime close
}

export def "test a session is reopened after its jobs are killed" [] {
    script {echo: conversation, repeat: true}
    let chat = minime start | minime session new
    minime run First --session $chat
    assert equal ($chat | minime reopen).job $chat.job

    for job in (job list) { job kill $job.id } # As Ctrl-C does.
    fails closed reopen { minime run Lost --session $chat }
    let chat = $chat | minime reopen
    assert equal (minime run Second --session $chat) "First\nSecond"
    assert equal ($chat.agent | minime session list | select id cwd) [{id: $chat.id, cwd: $env.PWD}]
    fails busy "already open" { $chat.agent | minime session resume $chat.id }
    $chat.agent | minime close
}

export def "test an agent outlives the folder that it started in" [] {
    script $ECHO
    mkdir brief
    let agent = do { cd brief; minime start --cwd .. }
    rm --permanent brief
    assert equal (minime run Hi --agent $agent) Hi
    $agent | minime close
}

export def "test a turn of its own agent waits for the last hook" [] {
    script $ECHO
    minime run Hi --define {hooks: {session_end: [{ sleep 200ms; touch ended }]}}
    assert ("ended" | path exists)
}

export def "test a function fails in any way" [] {
    script {calls: ([closure external stream] | each { {name: $in, arguments: {}} })} {text: Done}
    let tools = [
        (minime tool closure "Gives no JSON." { {|| 1 } })
        (minime tool external "Exits with 3." { ^sh -c "exit 3" })
        (minime tool stream "Fails part-way." { 1..3 | each { error make {msg: "Out of tea"} } })
    ]
    let calls = (minime run Go --define {tools: $tools} --full).tool_calls
    assert equal $calls.status [failed failed failed]
    for pair in ($calls.output | zip [JSON "exit code" "Out of tea"]) { assert str contains $pair.0 $pair.1 }
}

export def "test a typed answer is a value" [] {
    script (call final_answer {value: [{city: Paris}]})
    let schema = minime schema [{city: string, "people?": int}]
    assert equal (minime run Cities --output $schema) [{city: Paris}]
    assert equal (minime stream Cities --output $schema | last).data.output [{city: Paris}]
}

export def "test integers are exact or fail" [] {
    const FITS = '{"n":[9007199254740993,-9223372036854775808,9223372036854775807],"s":"\":18446744073709551615"}'
    const LONG = '{"n":18446744073709551615}'
    let calls = [hooked plain] | each --flatten {|name| [$FITS $LONG] | each { {name: $name, arguments: $in} } }
    (script {when: Call, calls: $calls} {when: does, calls: [{name: final_answer, arguments: $FITS}]}
        {when: Answer, calls: [{name: final_answer, arguments: $LONG}]})
    let agent = minime start --define {
        tools: ([hooked plain] | each {|name| minime tool $name Echoes. { $in } })
        hooks: {pre_tool_use: [{match: hooked, run: { {hookSpecificOutput: {updatedInput: $in.tool_input}} }}]}
    }
    let reply = minime run Call --agent $agent --output {type: object} --full
    assert equal ($reply.output | to json --raw) $FITS
    for pair in ($reply.tool_calls | first 4 | chunks 2) {
        assert equal $pair.0.output $FITS
        assert equal [$pair.1.status $pair.1.arguments.n] [failed "18446744073709551615"]
        assert str contains $pair.1.output "18446744073709551615 does not fit"
    }
    fails output "18446744073709551615 does not fit" { minime run Answer --agent $agent --output {type: object} }
    $agent | minime close
}

export def "test a tool can have a deep schema" [] {
    script {echo: tools}
    let schema = 1..20 | reduce --fold {type: object} {|_, inner| {type: object, properties: {a: $inner}} }
    assert equal (minime run Go --define {tools: [(minime tool deep Deep. --parameters $schema { 1 })]}) deep
}

export def "test a cancel ends the programs of a function" [] {
    script (call wait)
    let wait = minime tool wait Waits. {
        try { ^sh -c 'echo $$ > new; mv new pid; exec sleep 600'; null } finally { touch cleaned }
    }
    let turn = minime turn start Go --define {tools: [$wait]}
    until "the program to start" { "pid" | path exists }
    $turn | minime cancel
    assert equal ($turn | minime turn wait).stop_reason cancelled
    until "the program to end" { (^sh -c 'kill -0 $(cat pid)' | complete).exit_code != 0 }
    if (version).minor >= 115 { until "the clean-up" { "cleaned" | path exists } }
}

export def "test a traceparent travels under the key that ACP reserves" [] {
    script $ECHO
    let agent = minime spawn [sh -c 'tee sent | "$MM_BIN" -acp']
    with-env {TRACEPARENT: "00-1"} { minime run Hi --agent $agent }
    $agent | minime close
    let prompt = open --raw sent | lines | each { from json } | where method == session/prompt | first
    assert equal $prompt.params._meta {traceparent: "00-1"}
}

export def "test a token stays off the screen, and a wrong one fails the start" [] {
    script $ECHO
    "system: Be brief." | save a.yaml
    let token = random chars --length 32
    let server = job spawn {
        try { MM_TOKEN=$token ^$env.MM_BIN -acp -listen 127.0.0.1:0 -config a.yaml err> server.log } catch { null }
    }
    let urls = { try { open server.log | parse --regex '(?<url>ws://\S+/acp)' | get url } catch { [] } }
    until "the server to listen" { do $urls | is-not-empty }

    fails start "token|401" { minime connect (do $urls).0 --token (random chars --length 32) }
    let chat = minime connect (do $urls).0 --token $token | minime session new
    assert equal (minime run Hi --session $chat) Hi
    assert not ($token in ($chat | table --expand --width 400))
    $chat.agent | minime close
    job kill $server
}

export def "test misuse names its cause" [] {
    script $ECHO
    let agent = minime start
    let turn = minime turn start Hi --agent $agent
    $turn | minime turn wait
    fails closed "read already" { $turn | minime turn wait }
    fails usage empty { minime run --agent $agent }
    fails usage "expected a minime session" { minime run Hi --session $agent }
    fails usage "--config cannot go with --agent" { minime run Hi --agent $agent --config a.yaml }
    fails usage 'none\.png' { minime run Hi --agent $agent --attach [none.png] }
    fails usage on_permission { minime start --define {on_permission: { true }} }
    fails usage JSON { minime run Hi --agent $agent --output {type: { 1 }} }
    fails usage "strng.* is not a shape" { minime schema {name: strng} }
    fails limit "64 MiB" { "" | fill --width (2 ** 26) --character x | minime run --agent $agent }
    assert equal (try { 1 / 0 } catch { minime failure }) null
    $agent | minime close
}
