# Starting and ending agents.

use ../lib/agent.nu *
use ../lib/connection.nu [close-connection is-connected]
use ../lib/failure.nu [CODE_PREFIX details-of raise]
use ../lib/jobs.nu [ask is-alive]

# Start an agent, which runs until `minime close`.
@category minime
@example "Start an agent from its file" { let agent = minime start agent.yaml }
@example "Define one in code" { minime start --define {model: "ollama/qwen3:8b", tools: [read_file]} }
export def start [
    config?: path # The agent file
    --define: record # Keys of an agent file, in place of one or added to it
    --on-permission: closure # Decides on a tool call: true, false, "always" or {reason: …}
    --cwd: directory # The folder that sessions work in; by default, this one
    --mm: path # The runtime; by default $env.MM_BIN, the module's own copy, or mm on PATH
]: nothing -> record {
    start-mm $config {define: $define, on_permission: $on_permission, cwd: $cwd, mm: $mm}
}

# Start any agent that speaks ACP.
@category minime
@example "Drive goose" { let agent = minime spawn [goose acp] }
export def spawn [
    command: list<string> # The program and its arguments
    --define: record # Keys of an agent file, if the agent takes them
    --on-permission: closure # Decides on a tool call: true, false, "always" or {reason: …}
    --cwd: directory # The folder that sessions work in; by default, this one
]: nothing -> record {
    if ($command | is-empty) { raise {kind: usage, message: "the command is empty: give one such as [goose acp]"} }
    start-local $command {define: $define, on_permission: $on_permission, cwd: $cwd}
}

# Connect to a remote agent, through the bridge `mm -acp -connect`.
@category minime
@example "Use the token in $env.MM_TOKEN" { let agent = minime connect wss://agents.example.com/acp }
export def connect [
    url: string # Where `mm -acp -listen` serves
    --token: string # The bearer token; by default $env.MM_TOKEN
    --define: record # Functions and hook closures to add
    --on-permission: closure # Decides on a tool call: true, false, "always" or {reason: …}
    --cwd: string = "/" # A folder on the server
    --mm: path # The bridge; by default $env.MM_BIN, the module's own copy, or mm on PATH
]: nothing -> record {
    let options = {
        define: $define
        on_permission: $on_permission
        cwd: $cwd
        remote: true
        environment: ({MM_TOKEN: $token} | compact)
    }
    try { start-agent [(find-mm $mm) -acp -connect $url] $options } catch {|error|
        # A bridge that exits before the handshake has not reached the server.
        if (details-of $error).code == $"($CODE_PREFIX)exited" { raise {kind: start, message: $error.msg} }
        $error.raw
    }
}

# Close an agent or a session, and wait until it has ended.
#
# Running turns are cancelled. A session stays saved. Closing twice does no harm.
@category minime
@example "End an agent's process" '$agent | minime close'
export def close []: record -> nothing {
    let target = $in | expect agent session
    if $target.type == agent { close-connection $target.job } else { ask $target.job {close: null} | ignore }
}

# Bring back an agent or a session that has ended, with the options that it had.
#
# Ctrl-C ends all of Nushell's jobs, and so every agent. A session goes on from what was saved. If its agent has
# ended too, it gets a new one, which is in its `agent` field. Whatever still runs is returned as it is.
@category minime
@example "Go on after Ctrl-C" 'let chat = $chat | minime reopen'
export def reopen []: record -> record {
    let target = $in | expect agent session
    let agent = if $target.type == agent { $target } else { $target.agent }
    if (is-connected $agent.job) {
        return (if (is-alive $target.job) { $target } else { reopen-session $agent $target })
    }
    close-connection $agent.job
    let fresh = restart-agent $agent
    if $target.type == agent { return $fresh }
    try { reopen-session $fresh $target } catch {|error|
        close-connection $fresh.job
        $error.raw
    }
}
