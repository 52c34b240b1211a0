# The job that all sessions of an agent share. It knows whose each frame is, and when to read more.

use child.nu *
use failure.nu [CLOSED]
use frame.nu [decode-frame]
use jobs.nu *
use rpc.nu *

const OPENERS = [session/new session/resume session/load]
const CALLBACKS = [session/request_permission _mm/function _mm/hook]

# With this much of a turn unread, its reader has fallen behind.
const STALL_AT = 1024 * 1024

# How long closing waits for the sessions, and then for the process.
const GRACE = 5sec

export def open-connection [command: list<string>]: nothing -> int {
    spawn-job {
        mut state: record = {
            child: (spawn-child $command)
            pending: {} # Requests by id.
            sessions: {} # By id: the session's job, and how far the reader of its latest turn is behind.
            early: [] # Updates that came before the id of their session.
            gate: null
            failure: null
            warned: false
        }
        loop {
            let message = job recv --tag $INBOX
            if "stop" in $message { stop $state; break }
            $state = regulate (handle $state $message)
        }
    }
}

# Whether the agent's process is still there.
export def is-connected [connection: int]: nothing -> bool {
    (ask $connection {ping: true}).ok? == true
}

# Closes the sessions, ends the process, and waits for both. Never fails.
export def close-connection [connection: int]: nothing -> nothing {
    let sessions = ask $connection {list_sessions: true} | get --optional ok | default {} | values
    for session in $sessions { post $session {close: null} }
    await-end $sessions $GRACE
    post $connection {stop: true}
    await-end [$connection] ($GRACE * 2)
}

def stop [state: record]: nothing -> nothing {
    regulate (fail-pending $state $CLOSED)
    post $state.child $END_OF_INPUT
    # The reader must go on, or an agent that is still writing could not exit.
    let deadline = (date now) + $GRACE
    while (is-alive $state.child) and (date now) < $deadline {
        match (poll $INBOX 5ms) { {gate: $gate} => { post $gate open } }
    }
    kill-job $state.child
}

def handle [state: record, message: record]: nothing -> record {
    match $message {
        {line: $line} => { return (route $state (decode-frame $line) ($line | str length)) }
        {request: _} => { return (send $state $message) }
        {gate: $gate} => { return ($state | update gate $gate) }
        {ended: $failure} => { return (fail-pending $state $failure) }
        {read: $size} => { return (update-turn $state $message { update unread { $in - $size } }) }
        {hurry: true} => { return (update-turn $state $message { update hurried true }) }
        {forget: $id} => { return ($state | update sessions { reject --optional $id }) }
        {warn_once: $warning} => {
            if not $state.warned { print --stderr $"minime: ($warning)" }
            return ($state | update warned true)
        }
        {write: $line} => { post $state.child $line }
        {ping: true} => { deliver $message.to {ok: ($state.failure == null)} }
        {list_sessions: true} => {
            deliver $message.to {ok: ($state.sessions | items {|id, it| [$id $it.job] } | into record)}
        }
    }
    $state
}

def send [state: record, request: record]: nothing -> record {
    let reopens = $request.method in $OPENERS and $request.session != null
    let failure = $state.failure | default (if $reopens and $request.session in $state.sessions {
        {kind: busy, message: $"session ($request.session) is already open"}
    })
    if $failure != null {
        deliver $request.to {error: $failure, id: $request.id}
        return $state
    }

    post $state.child $request.request
    let state = $state | update pending { insert $"($request.id)" ($request | reject request) }
    if $reopens {
        track $state $request.session $request.to.job null
    } else if $request.method == session/prompt {
        track $state $request.session $request.to.job $request.id
    } else {
        $state
    }
}

def track [state: record, session: string, job: int, turn: any]: nothing -> record {
    $state | update sessions { upsert $session {job: $job, turn: $turn, unread: 0, hurried: false} }
}

def update-turn [state: record, which: record<session: string, turn: int>, change: closure]: nothing -> record {
    let session = session-of $state $which.session
    if $session.turn? != $which.turn { return $state }
    $state | update sessions { update $which.session ($session | do $change) }
}

def session-of [state: record, id: any]: nothing -> any {
    if ($id | describe) == string { $state.sessions | get --optional $id }
}

# Whatever fits none of these patterns is skipped, so no frame ends the connection.
def route [state: record, frame: any, size: int]: nothing -> record {
    match $frame {
        {method: "session/update", params: {sessionId: $id, update: {sessionUpdate: _}}} => {
            return (forward $state $id $frame.params.update $size)
        }
        {method: "$/cancel_request", params: {requestId: $id}} => {
            for session in ($state.sessions | values) { post $session.job {withdraw: $id} }
        }
        {method: $method, id: $id, params: {sessionId: $session}} if $method in $CALLBACKS => {
            match (session-of $state $session) {
                {job: $job} => { post $job {call: $frame} }
                null => { respond (job id) $id {error: {code: $INTERNAL_ERROR, message: "No such session is open"}} }
            }
        }
        {method: _, id: $id} => { respond (job id) $id {error: $METHOD_NOT_FOUND} }
        {id: $id} if ($id | describe) == int => { return (settle $state $id (outcome-of $frame)) }
    }
    $state
}

def forward [state: record, id: any, update: record, size: int]: nothing -> record {
    let session = session-of $state $id
    if $session == null {
        if not (is-opening $state) { return $state }
        return ($state | update early { append {session: $id, update: $update} })
    }
    let unread = $session.unread + $size
    post $session.job {update: $update, size: $size, unread: $unread}
    # A command that takes a closure copies the interpreter's state, which is too slow for every update.
    $state | update ([sessions $id unread] | into cell-path) $unread
}

def is-opening [state: record]: nothing -> bool {
    $state.pending | values | any { $in.method == session/new }
}

def settle [state: record, id: int, outcome: record]: nothing -> record {
    let request = $state.pending | get --optional $"($id)"
    if $request == null { return $state }
    deliver $request.to {...$outcome, id: $id}

    let state = $state | update pending { reject $"($id)" }
    match [$request.method $outcome] {
        ["session/new", {ok: {sessionId: $session}}] if ($session | describe) == string => {
            for early in ($state.early | where session == $session) { post $request.to.job {update: $early.update} }
            let others = if (is-opening $state) { $state.early | where session != $session } else { [] }
            track ($state | update early $others) $session $request.to.job null
        }
        ["session/resume" | "session/load", {error: _}] => { $state | update sessions { reject $request.session } }
        _ => $state
    }
}

def fail-pending [state: record, failure: record]: nothing -> record {
    for request in ($state.pending | values) { deliver $request.to {error: $failure, id: $request.id} }
    $state | merge {pending: {}, failure: $failure}
}

# Holds the reader at its gate while every pending request is a turn that nobody keeps up with. All sessions share
# one pipe, so to pause at any other time could deadlock.
def regulate [state: record]: nothing -> record {
    if $state.gate == null { return $state }
    let stalled = $state.sessions | values | where unread > $STALL_AT and hurried == false | each { $in.turn }
    let pending = $state.pending | values
    if ($pending | is-not-empty) and ($pending | all { $in.id in $stalled }) { return $state }
    post $state.gate open
    $state | update gate null
}
