# The job of one session. It runs the session's turns in order, and starts a job for each callback.
#
# A job can run only closures that were parsed before it started. So the connection, which may be older than a
# session's closures, leaves them to this job.

use callbacks.nu *
use connection.nu [close-connection]
use failure.nu [CLOSED printable unwrap]
use jobs.nu *
use rpc.nu *
use transcript.nu *
use verdict.nu *

# The pile of updates that came while no turn was running.
const BETWEEN_TURNS = 4

const UNREAD_LIMIT = 64 * 1024 * 1024
const OVERFLOW = {kind: overflow, message: "the turn was cancelled: 64 MiB of its events were unread"}

# Opens a session with `method`, and gives its `id`, `job` and `history`.
#
# `setup` has `connection`, `closures`, `on_permission`, `can_close` (the agent offers `session/close`), and
# `lifetime`: `kept` until it is closed, for one `turn`, or for one turn that takes the `agent` with it.
export def spawn-session [method: string, params: record, setup: record]: nothing -> record {
    let to = new-address
    let job = spawn-job {
        match [(try-request $setup.connection $method $params) $params] {
            [{error: $failure}, _] => { deliver $to {error: $failure} }
            [_, {sessionId: $id}] | [{ok: {sessionId: $id}}, _] if ($id | describe) == string => {
                let replayed = if $method == session/load { unstash $INBOX | each { $in.update? } } else { [] }
                deliver $to {ok: {id: $id, job: (job id), history: (history-of $replayed)}}
                serve {...$setup, id: $id}
            }
            _ => { deliver $to {error: {kind: protocol, message: $"the agent answered ($method) with no sessionId"}} }
        }
    }
    answer-from $job $to | unwrap
}

def serve [setup: record]: nothing -> nothing {
    mut state: record = {
        ...$setup
        running: null
        queue: []
        transcript: $EMPTY_TRANSCRIPT
        callbacks: [] # The agent's requests that closures are working on.
        closing: false
        close_request: null
        farewells: [] # Messages that wait until the session has closed.
    }
    while not ($state.closing and $state.close_request == null and $state.running == null) {
        let message = receive $INBOX [$state.connection] --every 1sec
        if $message == null { break }
        $state = advance (handle $state $message)
    }
    for turn in ([$state.running ...$state.queue] | compact) { $state = conclude $state $turn {error: $CLOSED} }
    post $state.connection {forget: $state.id}
    if $state.lifetime == agent { close-connection $state.connection }
    for farewell in $state.farewells { deliver $farewell.to $farewell.message }
}

def handle [state: record, message: record]: nothing -> record {
    match $message {
        {update: _} => (on-update $state $message)
        {prompt: $turn} => (enqueue $state $turn)
        {cancel: $id} => (cancel $state $id $message.reason?)
        {leave: $id} => (leave $state $id $message.to)
        {close: _} => (close $state $message.to?)
        {call: $request} => (start-callback $state $request)
        {answered: $id} => (finish-callback $state $id $message.answer)
        {withdraw: $id} => (withdraw $state {|callback| $callback.id == $id })
        {id: $id} if $id == $state.running?.id? => (finish-turn $state $message)
        {id: $id} if $id == $state.close_request => ($state | update close_request null)
        _ => $state
    }
}

# Turns

def enqueue [state: record, turn: record]: nothing -> record {
    if $state.closing { return (conclude $state $turn {error: $CLOSED}) }
    if $state.running != null { hurry $state }
    let progress = {cancelled: false, cancel_reason: null, left: false, overflowed: false, unasked: null}
    $state | update queue { append {...$turn, ...$progress} }
}

# Sends the next prompt, if the session is free.
def advance [state: record]: nothing -> record {
    if $state.running != null or ($state.queue | is-empty) { return $state }
    let turn = $state.queue.0
    let call = {id: $turn.id, method: session/prompt, params: {sessionId: $state.id, ...$turn.params}}
    send-request $state.connection $call {job: (job id), tag: $INBOX}
    let state = $state | merge {running: ($turn | reject params), queue: ($state.queue | skip 1)}
    if ($state.queue | is-not-empty) { hurry $state }
    unstash $BETWEEN_TURNS | reduce --fold $state {|update, state| on-update $state {update: $update} }
}

# Someone waits for the running turn to end, so it must not be paused for its own reader.
def hurry [state: record]: nothing -> nothing {
    post $state.connection {hurry: true, session: $state.id, turn: $state.running.id}
}

def on-update [state: record, message: record<update: record>]: nothing -> record {
    let turn = $state.running
    if $turn == null {
        stash $BETWEEN_TURNS $message.update
        return $state
    }
    if $turn.left or $turn.overflowed { return $state }
    if ($message.unread? | default 0) > $UNREAD_LIMIT {
        return (cancel ($state | update running.overflowed true) $turn.id null)
    }
    let next = transcribe $state.transcript $message.update
    deliver $turn.to {row: $next.row, size: ($message.size? | default 0)}
    $state | update transcript $next.transcript
}

# Cancels the turn with this id, or all turns for null.
def cancel [state: record, id: any, reason: any]: nothing -> record {
    let reply = reply-of $EMPTY_TRANSCRIPT {stopReason: cancelled}
    let state = $state.queue | where { $id in [null $in.id] } | reduce --fold $state {|turn, state|
        let outcome = judge ($turn | update cancel_reason $reason) $reply
        conclude ($state | update queue { where id != $turn.id }) $turn $outcome
    }
    let turn = $state.running
    if $turn == null or $turn.cancelled or $id not-in [null $turn.id] { return $state }

    notify $state.connection session/cancel {sessionId: $state.id}
    hurry $state
    let state = $state | update running { merge {cancelled: true, cancel_reason: $reason} }
    withdraw $state {|callback| $callback.method == session/request_permission }
}

# The reader of a turn has gone. It hears nothing more after the answer to this.
def leave [state: record, id: int, to: record]: nothing -> record {
    let state = if $state.running?.id? == $id { $state | update running.left true } else { $state }
    let state = cancel $state $id null
    farewell $state $to {ok: null}
}

def finish-turn [state: record, outcome: record]: nothing -> record {
    let turn = $state.running
    let verdict = match $outcome {
        _ if $turn.overflowed => {error: $OVERFLOW}
        {error: $failure} => {error: $failure}
        _ if $turn.typed and $outcome.inexact? != null => {error: {kind: output, message: $outcome.inexact}}
        {ok: {stopReason: $why}} if ($why | describe) == string => {
            judge $turn (take-reply $state.transcript $outcome.ok)
        }
        _ => {error: {kind: protocol, message: "the agent answered a prompt with no stopReason"}}
    }
    let verdict = if "error" in $verdict { $verdict | upsert error.usage (usage-of $outcome) } else { $verdict }
    discard-text
    let state = withdraw $state {|callback| $callback.method != _mm/hook }
    conclude ($state | merge {running: null, transcript: $EMPTY_TRANSCRIPT}) $turn $verdict
}

def conclude [state: record, turn: record, verdict: record]: nothing -> record {
    let state = if $state.lifetime == kept { $state } else { close $state null }
    let state = if $turn.left? == true { $state } else { farewell $state $turn.to $verdict }
    farewell $state {job: $turn.job, tag: $INBOX} over
}

# A session of one turn has its last word when it has closed, so a script that then ends cuts no hook short.
def farewell [state: record, to: record, message: any]: nothing -> record {
    if $state.lifetime != kept { return ($state | update farewells { append {to: $to, message: $message} }) }
    deliver $to $message
    $state
}

def close [state: record, to: any]: nothing -> record {
    let state = if $to == null { $state } else { $state | update farewells { append {to: $to, message: {ok: null}} } }
    if $state.closing { return $state }
    let state = cancel ($state | update closing true) null null
    if not $state.can_close { return $state }
    let call = {id: (new-id), method: session/close, params: {sessionId: $state.id}}
    send-request $state.connection $call {job: (job id), tag: $INBOX}
    $state | update close_request $call.id
}

# Callbacks

def start-callback [state: record, request: record]: nothing -> record {
    if $request.method != session/request_permission {
        return (run-callback $state $request null { call-closure $state.closures $request })
    }
    let call = match $request.params {
        {toolCall: {toolCallId: $id}, options: [..$_options]} if ($id | describe) == string => {
            merge-call $state.transcript $request.params.toolCall
        }
    }
    if $call == null or $state.running == null or $state.running.cancelled {
        respond $state.connection $request.id $QUESTION_CANCELLED
        return $state
    }

    let state = $state | update transcript { keep-call $in $call }
    if $state.on_permission != null {
        return (run-callback $state $request $call { decide $state.on_permission $call $state.id })
    }
    if not $state.running.strict { post $state.connection {warn_once: (nobody-to-ask $call.name | printable)} }
    answer-question ($state | update running.unasked { default $call.name }) {...$request, call: $call} false
}

def run-callback [state: record, request: record, call: any, work: closure]: nothing -> record {
    let session = job id
    let callers = [...($state.running?.callers? | default []) $session]
    let job = spawn-job {
        $env.MINIME_CALLERS = $callers
        post $session {answered: $request.id, answer: (do $work)}
    }
    $state | update callbacks { append {...$request, call: $call, job: $job} }
}

def finish-callback [state: record, id: any, answer: any]: nothing -> record {
    let callback = $state.callbacks | where id == $id | get --optional 0
    if $callback == null { return $state }
    let state = $state | update callbacks { where id != $id }
    if $callback.call != null { return (answer-question $state $callback $answer) }
    respond $state.connection $id $answer
    $state
}

def answer-question [state: record, question: record, decision: any]: nothing -> record {
    respond $state.connection $question.id (choose-option $decision $question.params.options)
    if (allows $decision) { $state } else { $state | update transcript.refused { append $question.call.id } }
}

# Stops waiting for some callbacks. A function is interrupted; a handler or a hook runs on, unheard.
def withdraw [state: record, is_withdrawn: closure]: nothing -> record {
    let withdrawn = $state.callbacks | where $is_withdrawn
    for callback in $withdrawn {
        if $callback.method == _mm/function { kill-job $callback.job }
        let response = if $callback.call != null { $QUESTION_CANCELLED } else { {error: $REQUEST_CANCELLED} }
        respond $state.connection $callback.id $response
    }
    $state | update callbacks { where $it not-in $withdrawn }
}
