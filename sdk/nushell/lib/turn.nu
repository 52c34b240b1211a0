# A turn from its caller's side: beginning it, and reading it as a lazy table.

use agent.nu *
use connection.nu [close-connection]
use failure.nu [CLOSED raise unwrap]
use jobs.nu *
use prompt.nu [to-blocks]
use transcript.nu [row]

# The connection hears how much has been read in steps of this size.
const REPORT_EVERY = 64 * 1024

# Sends a prompt, and the input with it. `options` has the flags of `minime run`, and `strict`.
export def begin-turn [prompt: any, options: record]: any -> record {
    let blocks = to-blocks $prompt $in $options.attach
    let typed = $options.output != null
    let meta = {mm: (if $typed { {output: $options.output} }), traceparent: $env.TRACEPARENT?} | compact --empty
    let params = {prompt: $blocks, _meta: $meta} | compact --empty
    let session = session-for $options ($blocks.type | append (if $typed { "output" }))

    let callers = $env.MINIME_CALLERS? | default []
    if $session.job in $callers {
        raise {kind: reentrant, message: "a callback cannot prompt its own session, which is waiting for it"}
    }
    let to = new-address
    let timer = spawn-timer $session.job $to.tag $options.timeout
    let turn = {id: $to.tag, job: $timer}
    post $session.job {
        prompt: {...$turn, to: $to, params: $params, typed: $typed, strict: $options.strict, callers: $callers}
    }
    post $timer begun
    {type: turn, ...$turn, reader: $to.job, session: ($session | select id job), connection: $session.agent.job}
}

# The session that the flags name, or one that lasts for this turn.
def session-for [options: record, features: list<string>]: nothing -> record {
    if $options.session != null {
        refuse-flags $options session [agent config mm cwd define on_permission]
        let session = $options.session | expect session
        require $session.agent ...$features
        if not (is-alive $session.job) { raise $CLOSED }
        return $session
    }
    if $options.agent != null {
        refuse-flags $options agent [config mm]
        let agent = $options.agent | expect agent
        require $agent ...$features
        return (open-session $agent new null {...$options, system: null, lifetime: turn})
    }
    let agent = start-mm $options.config $options
    try {
        require $agent ...$features
        open-session $agent new null {cwd: null, define: null, on_permission: null, system: null, lifetime: agent}
    } catch {|error|
        close-connection $agent.job
        $error.raw
    }
}

def refuse-flags [options: record, given: string, others: list<string>]: nothing -> nothing {
    for other in ($options | select ...$others | compact | columns) {
        raise {kind: usage, message: $"--($other | str kebab-case) cannot go with --($given)"}
    }
}

# A job that lasts as long as the turn, and cancels it when its time is up.
def spawn-timer [session: int, turn: int, timeout: any]: nothing -> int {
    spawn-job {
        job recv --tag $INBOX # A cancel must not overtake the prompt.
        if $timeout != null {
            if (poll $INBOX ([$timeout 0sec] | math max)) != null { return }
            post $session {cancel: $turn, reason: $"the timeout of ($timeout) passed"}
        }
        receive $INBOX [$session] --every 1sec
    }
}

# The turn's events as they come, and last its reply. To stop reading cancels the turn.
export def read-turn [turn: record]: nothing -> table<type: string, text: string, data: any> {
    if $turn.reader != (job id) { raise {kind: usage, message: "a turn can be read only by the job that started it"} }
    on-stream-end { leave $turn } { rows $turn }
}

def rows [turn: record]: nothing -> list<record> {
    0.. | generate {|_, unreported|
        match (receive $turn.id [$turn.job $turn.session.job]) {
            {row: $row, size: $size} if $unreported + $size < $REPORT_EVERY => {out: $row, next: ($unreported + $size)}
            {row: $row, size: $size} => {
                post $turn.connection {read: ($unreported + $size), session: $turn.session.id, turn: $turn.id}
                {out: $row, next: 0}
            }
            null => { raise {kind: closed, message: "the turn has been read already, or was ended by Ctrl-C"} }
            $verdict => {out: (row reply --data ($verdict | unwrap))}
        }
    } 0
}

def leave [turn: record]: nothing -> nothing {
    ask $turn.session.job {leave: $turn.id}
    job flush --tag $turn.id
}

# The stream that `source` makes, with `cleanup` run when it ends or is dropped, as by `first`. Nushell tells a
# generator of neither. But a dropped `tee` pulls the rest of its input, and here that rest is the cleanup. In older
# versions it pulls no more, and its closure sees that.
def on-stream-end [cleanup: closure, source: closure]: nothing -> list<any> {
    [true false]
    | each {|is_first| if $is_first { true } else { do $cleanup; false } }
    | tee { length | if $in < 2 { do $cleanup } }
    | where $it
    | each --flatten $source
}
