# Prompting an agent.

use ../lib/agent.nu [expect]
use ../lib/jobs.nu [post]
use ../lib/turn.nu *

# `run` is a keyword, so no `def` can have that name; the main command of a submodule can.
export module run {
    # Run a prompt and give the answer: its text, or its value with --output.
    #
    # Text in the pipeline joins the prompt, binary data is attached, and any other value is sent as JSON. Unless
    # --full is given, these raise: a limit, a cancel, a blocked prompt, a call refused because nobody could be asked.
    @category minime
    @example "Summarise a file" { open notes.txt | minime run "Summarise" --config agent.yaml }
    @example "Get a table" { minime run "Three capitals" --output (minime schema [{city: string, people: int}]) }
    @example "See what a turn cost" 'minime run "What changed?" --agent $agent --full | get usage'
    export def main [
        prompt?: string # What to ask. The input of the pipeline follows it
        --config (-c): path # An agent file, to start for this turn alone
        --agent (-a): record # A running agent, in which the turn is a fresh conversation
        --session (-s): record # A conversation to go on with
        --define: record # Keys of an agent file, in place of one or added to it
        --on-permission: closure # Decides on a tool call: true, false, "always" or {reason: …}
        --attach: list<string> = [] # Images and other files to send along
        --output (-o): record # A JSON Schema that the answer must fit; see `minime schema`
        --timeout: duration # Cancels the turn after this long
        --cwd: directory # The folder to work in
        --mm: path # The runtime to start
        --full (-f) # Give the whole reply, however the turn stopped
    ]: any -> any {
        let turn = $in | begin-turn $prompt {
            config: $config, agent: $agent, session: $session, define: $define, on_permission: $on_permission
            attach: $attach, output: $output, timeout: $timeout, cwd: $cwd, mm: $mm, strict: (not $full)
        }
        let reply = read-turn $turn | last | get data
        if $full { $reply } else if $output != null { $reply.output } else { $reply.text }
    }
}

# Run a prompt and give its events as a lazy table. To stop reading cancels the turn.
#
# The types text and thought have `text`. The types tool_call and tool_update have the call in `data`, and other has
# the update as it came. Input and errors are those of `minime run`.
@category minime
@example "Print the answer as it is written" {
    minime stream "Explain it" --config agent.yaml | where type == text | each { print --no-newline $in.text } | ignore
}
@example "Stop at the first tool call" 'minime stream "Tidy up" --agent $agent | where type == tool_call | first'
export def stream [
    prompt?: string # What to ask. The input of the pipeline follows it
    --config (-c): path # An agent file, to start for this turn alone
    --agent (-a): record # A running agent, in which the turn is a fresh conversation
    --session (-s): record # A conversation to go on with
    --define: record # Keys of an agent file, in place of one or added to it
    --on-permission: closure # Decides on a tool call: true, false, "always" or {reason: …}
    --attach: list<string> = [] # Images and other files to send along
    --output (-o): record # A JSON Schema that the answer must fit; see `minime schema`
    --timeout: duration # Cancels the turn after this long
    --cwd: directory # The folder to work in
    --mm: path # The runtime to start
    --full (-f) # End with a row of type reply, however the turn stopped. --output adds that row too
]: any -> table<type: string, text: string, data: any> {
    let turn = $in | begin-turn $prompt {
        config: $config, agent: $agent, session: $session, define: $define, on_permission: $on_permission
        attach: $attach, output: $output, timeout: $timeout, cwd: $cwd, mm: $mm, strict: (not $full)
    }
    read-turn $turn | where $full or $output != null or $it.type != reply
}

# Send a prompt and go on at once. Read the turn with `minime turn wait` or `minime turn events`.
@category minime
@example "Two at once" '[(minime turn start A -a $agent) (minime turn start B -a $agent)] | each { minime turn wait }'
export def "turn start" [
    prompt?: string # What to ask. The input of the pipeline follows it
    --config (-c): path # An agent file, to start for this turn alone
    --agent (-a): record # A running agent, in which the turn is a fresh conversation
    --session (-s): record # A conversation to go on with
    --define: record # Keys of an agent file, in place of one or added to it
    --on-permission: closure # Decides on a tool call: true, false, "always" or {reason: …}
    --attach: list<string> = [] # Images and other files to send along
    --output (-o): record # A JSON Schema that the answer must fit; see `minime schema`
    --timeout: duration # Cancels the turn after this long
    --cwd: directory # The folder to work in
    --mm: path # The runtime to start
]: any -> record {
    begin-turn $prompt {
        config: $config, agent: $agent, session: $session, define: $define, on_permission: $on_permission
        attach: $attach, output: $output, timeout: $timeout, cwd: $cwd, mm: $mm, strict: false
    }
}

# Wait for a turn and give its reply, as `minime run --full` does.
@category minime
@example "Learn why it stopped" '$turn | minime turn wait | get stop_reason'
export def "turn wait" []: record -> record {
    let turn = $in | expect turn
    read-turn $turn | last | get data
}

# Give a turn's events, and last its reply, as `minime stream --full` does.
@category minime
@example "See its tool calls" '$turn | minime turn events | where type == tool_call | get data'
export def "turn events" []: record -> table<type: string, text: string, data: any> {
    let turn = $in | expect turn
    read-turn $turn
}

# Cancel a turn, or every turn of a session, without waiting.
#
# The reply has the stop reason cancelled and the text so far.
@category minime
@example "Keep what has been written" '$turn | minime cancel; $turn | minime turn wait | get text'
export def cancel []: record -> nothing {
    let target = $in | expect turn session
    if $target.type == turn { post $target.session.job {cancel: $target.id} } else { post $target.job {cancel: null} }
}
