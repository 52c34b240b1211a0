# Starting an agent, what it offers, and opening its sessions.

use callbacks.nu [split-definition]
use connection.nu *
use failure.nu [raise]
use rpc.nu [request]
use session.nu [spawn-session]

const CLIENT_INFO = {name: mini-me-nushell, version: "0.1.0"}
const PROTOCOL_VERSION = 1
const PACKAGED_MM = path self ../bin/mm

# Where the answer to `initialize` advertises each feature, and its name in "this agent doesn't offer …".
const FEATURES = [
    [id, path, name];
    [system, $.agentCapabilities.sessionCapabilities.systemPrompt, "a system prompt from the client"]
    [close, $.agentCapabilities.sessionCapabilities.close, "closing sessions"]
    [resume, $.agentCapabilities.sessionCapabilities.resume, "resuming sessions"]
    [list, $.agentCapabilities.sessionCapabilities.list, "listing sessions"]
    [delete, $.agentCapabilities.sessionCapabilities.delete, "deleting sessions"]
    [load, $.agentCapabilities.loadSession, "loading sessions"]
    [image, $.agentCapabilities.promptCapabilities.image, "images"]
    [resource, $.agentCapabilities.promptCapabilities.embeddedContext, "attached files"]
    [steering, $._meta.steering.supported, "steering"]
    [steering, $.agentCapabilities._meta.steering.supported, "steering"]
]
const EXTENSIONS = [[id, name]; [agent, "definitions, functions or hooks from code"], [output, "typed answers"]]

export def find-mm [given: any]: nothing -> string {
    $given | default $env.MM_BIN? | default --empty (if ($PACKAGED_MM | path exists) { $PACKAGED_MM } else { "mm" })
}

# Starts `mm` on this machine. `options` has the flags of `minime start`.
export def start-mm [config: any, options: record]: nothing -> record {
    let file = if $config == null { [] } else { [-config $config] }
    start-local [(find-mm $options.mm) -acp ...$file] $options
}

export def start-local [command: list<string>, options: record]: nothing -> record {
    let cwd = $options.cwd | default . | path expand --no-symlink
    if ($cwd | path expand | path type) != dir { raise {kind: start, message: $"cwd ($cwd) is not a folder"} }
    start-agent $command ($options | merge {cwd: $cwd, remote: false, environment: {}})
}

# Starts a process and shakes hands. `options` has `cwd`, `remote`, `environment`, `define` and `on_permission`.
export def start-agent [command: list<string>, options: record]: nothing -> record {
    if (which --all $command.0 | where type == external | is-empty) {
        raise {kind: start, message: $"cannot run ($command.0): there is no such program"}
    }
    let definition = split-definition $options.define agent
    let connection = with-env $options.environment { open-connection $command }
    let launch = {folder: $env.PWD, command: $command, options: $options}
    try {
        let agent = {
            type: agent
            job: $connection
            cwd: $options.cwd
            remote: $options.remote
            offers: (initialize $connection $definition.agent)
            closures: $definition.closures
            on_permission: $options.on_permission
            launch: {|| $launch } # In a closure, keys and tokens stay off the screen.
        }
        if $definition.agent != null { require $agent agent }
        $agent
    } catch {|error|
        close-connection $connection
        $error.raw
    }
}

# The ids of the features that the agent offers.
def initialize [connection: int, definition: any]: nothing -> list<string> {
    let offer = request $connection initialize ({
        protocolVersion: $PROTOCOL_VERSION
        clientCapabilities: {}
        clientInfo: $CLIENT_INFO
        _meta: (if $definition != null { {mm: {agent: $definition}} })
    } | compact)
    let find = {|path| try { $offer | get $path } catch { null } }

    let version = do $find $.protocolVersion
    if $version != $PROTOCOL_VERSION {
        raise {kind: protocol, message: $"the agent speaks version ($version) of ACP, and this client version 1"}
    }
    $FEATURES
    | where { (do $find $in.path) not-in [null false] }
    | get id
    | append (do $find $.agentCapabilities._meta.mm.extensions)
}

# Agents ignore what they don't know, so asking blindly would fail in silence.
export def require [agent: record, ...features: string]: nothing -> nothing {
    for feature in ($FEATURES | append $EXTENSIONS | where id in $features and id not-in $agent.offers) {
        raise {kind: unsupported, message: $"this agent doesn't offer ($feature.name)"}
    }
}

# Passes on a value that one of the commands returned, if it is of one of these types.
export def expect [...types: string]: any -> record {
    match $in {
        {type: $type, job: _} if $type in $types => $in
        _ => { raise {kind: usage, message: $"expected a minime ($types | str join ' or ')"} }
    }
}

# A folder as the agent needs it. A remote one is the server's to resolve.
export def locate [agent: record, folder: any]: nothing -> any {
    if $folder == null or $agent.remote { $folder } else { $folder | path expand --no-symlink }
}

# Opens a session, `how` being new, resume or load. `options` has the flags of `minime session new`, and may have
# `lifetime`.
export def open-session [agent: record, how: string, id: any, options: record]: nothing -> record {
    let definition = split-definition $options.define session
    let on_permission = $options.on_permission | default { $agent.on_permission }
    let lifetime = $options.lifetime? | default kept
    let cwd = locate $agent $options.cwd | default $agent.cwd
    require $agent $how
    if $definition.agent != null { require $agent agent }
    if $options.system != null { require $agent system }

    let extra = {
        agent: $definition.agent
        save: (if $lifetime != kept { false })
        allowFunctions: (if $on_permission == null { true })
    }
    let params = {
        sessionId: $id
        cwd: $cwd
        mcpServers: []
        systemPrompt: (if $options.system != null { {mode: append, content: [{type: text, text: $options.system}]} })
        _meta: {mm: ($extra | compact)}
    }
    let session = spawn-session $"session/($how)" ($params | compact) {
        connection: $agent.job
        closures: ($agent.closures | merge $definition.closures)
        on_permission: $on_permission
        can_close: ("close" in $agent.offers)
        lifetime: $lifetime
    }
    let same = $options | update cwd $cwd
    {type: session, ...$session, agent: $agent, options: {|| $same }}
}

# Starts another agent as this one was started.
export def restart-agent [agent: record]: nothing -> record {
    let launch = do $agent.launch
    cd $launch.folder
    start-agent $launch.command $launch.options
}

# Resumes a session with the options that it had.
export def reopen-session [agent: record, session: record]: nothing -> record {
    open-session $agent resume $session.id (do $session.options)
}
