# Turns ACP's updates into the rows of a stream, and keeps what a reply is made of.

use jobs.nu [stash unstash]

# Piles in the mailbox of a session's job.
const TEXT = 2
const THOUGHTS = 3

export const EMPTY_TRANSCRIPT = {calls: {}, refused: []}

const CALL_ROWS = [[kind, type]; [tool_call, tool_call], [tool_call_update, tool_update]]

const NEW_CALL = {
    id: null, name: null, title: "", kind: other, arguments: null, status: pending
    output: "", content: [], locations: [], agents: [], parent_id: null
}

# Every row has the same columns, so that a stream is a table.
export def row [type: string, --text: string = "", --data: record]: nothing -> record {
    {type: $type, text: $text, data: $data}
}

# The row for an update, and the transcript with it.
export def transcribe [transcript: record, update: record]: nothing -> record<row: record, transcript: record> {
    let text = text-of $update.content?
    match $update {
        {sessionUpdate: "agent_message_chunk"} if $text != null => {
            stash $TEXT $text
            {row: (row text --text $text), transcript: $transcript}
        }
        {sessionUpdate: "agent_thought_chunk"} if $text != null => {
            stash $THOUGHTS $text
            {row: (row thought --text $text), transcript: $transcript}
        }
        {sessionUpdate: $kind, toolCallId: $id} if $kind in $CALL_ROWS.kind and ($id | describe) == string => {
            let call = merge-call $transcript $update
            let type = ($CALL_ROWS | where kind == $kind).0.type
            {row: (row $type --data $call), transcript: (keep-call $transcript $call)}
        }
        _ => {row: (row other --data $update), transcript: $transcript}
    }
}

# A call as it now stands. An update holds only the fields that changed.
export def merge-call [transcript: record, fields: record<toolCallId: string>]: nothing -> record {
    let content = match $fields.content? { [..$items] => $items }
    let lineage = mm-meta $fields
    let changes = {
        id: $fields.toolCallId
        name: $fields.name?
        title: $fields.title?
        kind: $fields.kind?
        arguments: $fields.rawInput?
        status: $fields.status?
        output: (if $content != null {
            $content | each {|item| match $item { {content: $block} => (text-of $block) } } | str join "\n"
        })
        content: $content
        locations: $fields.locations?
        agents: $lineage.agents?
        parent_id: $lineage.parentToolCallId?
    }
    let call = $transcript.calls | get --optional $fields.toolCallId | default $NEW_CALL | merge ($changes | compact)
    $call | update name ($call.name | default $call.title)
}

export def keep-call [transcript: record, call: record]: nothing -> record {
    $transcript | update calls { upsert $call.id $call }
}

# The reply to a turn that has run. It uses up the text that `transcribe` kept.
export def take-reply [transcript: record, response: record<stopReason: string>]: nothing -> record {
    reply-of $transcript $response | merge {text: (unstash $TEXT | str join), thoughts: (unstash $THOUGHTS | str join)}
}

# A reply with no text.
export def reply-of [transcript: record, response: record<stopReason: string>]: nothing -> record {
    let extra = mm-meta $response
    let calls = $transcript.calls | values
    {
        text: ""
        thoughts: ""
        tool_calls: $calls
        refused: ($calls | where id in $transcript.refused)
        stop_reason: $response.stopReason
        reason: $extra.reason?
        usage: (usage-of {ok: $response})
        ...(if "output" in $extra { $extra | select output } else { {} })
    }
}

# What a turn spent, from the outcome of its prompt, or null if the agent didn't say.
export def usage-of [outcome: record]: nothing -> any {
    match $outcome {
        {ok: {_meta: {mm: {usage: $usage}}}} | {error: {usage: $usage}} if ($usage | describe) starts-with record => {
            $usage | rename --block { str snake-case }
        }
    }
}

export def discard-text []: nothing -> nothing {
    job flush --tag $TEXT
    job flush --tag $THOUGHTS
}

# The messages in a replayed conversation. Chunks in a row from one side are one message.
export def history-of [updates: list<record>]: nothing -> table<role: string, text: string> {
    const ROLES = {user_message_chunk: user, agent_message_chunk: agent}
    $updates
    | chunk-by {|update| [$update.sessionUpdate $update.messageId?] }
    | where { $in.0.sessionUpdate in ($ROLES | columns) }
    | each {|chunks|
        {role: ($ROLES | get $chunks.0.sessionUpdate), text: ($chunks | each { text-of $in.content? } | str join)}
    }
}

def text-of [block: any]: any -> any {
    match $block { {type: "text", text: $text} if ($text | describe) == string => $text }
}

def mm-meta [message: record]: nothing -> record {
    match $message { {_meta: {mm: $mm}} if ($mm | describe) starts-with record => $mm, _ => ({}) }
}
