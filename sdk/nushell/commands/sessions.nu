# Conversations that last across commands, and across processes.

use ../lib/agent.nu *
use ../lib/failure.nu [CLOSED raise unwrap]
use ../lib/jobs.nu [ask is-alive]
use ../lib/prompt.nu [to-blocks]
use ../lib/rpc.nu [request]

# Open a conversation with an agent. It is saved, and its prompts run in order.
@category minime
@example "Keep a conversation" 'let chat = $agent | minime session new; minime run "Hello" --session $chat'
export def "session new" [
    --system: string # Added to the system prompt
    --define: record # Keys of an agent file, added for this session alone
    --on-permission: closure # Replaces the agent's handler
    --cwd: directory # Replaces the agent's folder
]: record -> record {
    let agent = $in | expect agent
    open-session $agent new null {system: $system, define: $define, on_permission: $on_permission, cwd: $cwd}
}

# Go on with a saved conversation. Options are not saved, so give them again.
@category minime
@example "Go on with the latest" '$agent | minime session resume ($agent | minime session list).0.id'
@example "Read what was said" '$agent | minime session resume $id --history | get history'
export def "session resume" [
    id: string # The session's id
    --history # Also load what has been said, into the session's `history`
    --system: string # Added to the system prompt
    --define: record # Keys of an agent file, added for this session alone
    --on-permission: closure # Replaces the agent's handler
    --cwd: directory # Replaces the agent's folder
]: record -> record {
    let agent = $in | expect agent
    let how = if $history { "load" } else { "resume" }
    open-session $agent $how $id {system: $system, define: $define, on_permission: $on_permission, cwd: $cwd}
}

# List an agent's saved sessions.
@category minime
@example "Those of the past day" '$agent | minime session list | where updated > (date now) - 1day'
export def "session list" [
    --cwd: directory # Only the sessions of this folder
]: record -> table<id: string, title: any, cwd: string, updated: any> {
    let agent = $in | expect agent
    require $agent list
    mut params: record = {cwd: (locate $agent $cwd)} | compact
    mut sessions = []
    loop {
        let page = request $agent.job session/list $params
        $sessions ++= match $page {
            {sessions: [..$listed]} => $listed
            _ => { raise {kind: protocol, message: "the agent answered session/list with no list"} }
        }
        if $page.nextCursor? == null { break }
        $params = $params | upsert cursor $page.nextCursor
    }
    $sessions | each {|session|
        let updated = if $session.updatedAt? != null { $session.updatedAt | into datetime }
        {id: $session.sessionId, title: $session.title?, cwd: $session.cwd, updated: $updated}
    }
}

# Delete saved sessions, closing those that are open.
@category minime
@example "Delete them all" '$agent | minime session delete ...($agent | minime session list).id'
export def "session delete" [
    ...ids: string # The sessions' ids
]: record -> nothing {
    let agent = $in | expect agent
    require $agent delete
    let jobs = ask $agent.job {list_sessions: true} | unwrap
    for id in $ids {
        if $id in $jobs { ask ($jobs | get $id) {close: null} }
        request $agent.job session/delete {sessionId: $id}
    }
}

# Add a message to a session's running turn. Gives false, having added nothing, if none is running.
@category minime
@example "Correct the course" '$chat | minime steer "Leave the tests alone."'
export def steer [
    prompt: string # What the model reads at its next step
]: record -> bool {
    let session = $in | expect session
    require $session.agent steering
    if not (is-alive $session.job) { raise $CLOSED }
    let response = request $session.agent.job _session/steering {
        sessionId: $session.id
        prompt: (to-blocks $prompt null [])
        _meta: {steering: {idleBehavior: promptRequired}}
    }
    $response.outcome? == injected
}
