# The program's closures: their place in a definition, and the answers that they give to the agent.

use failure.nu [message-of printable raise]
use rpc.nu [INTERNAL_ERROR]

export const QUESTION_CANCELLED = {result: {outcome: {outcome: cancelled}}}

# Splits a definition into what travels, where each closure is an id, and the closures by those ids. The runtime
# checks the rest.
export def split-definition [definition: any, scope: string]: nothing -> record<agent: any, closures: record> {
    let whole = {agent: ($definition | default --empty null), closures: {}}
    closure-paths $definition [] | reduce --fold $whole {|path, split|
        let id = [$scope ...$path] | str join "/"
        let place = $path | into cell-path
        let agent = match ($path | reverse) {
            ["run", _, "tools", ..] | ["run", _, _, "hooks", ..] => {
                $split.agent | reject $place | insert ($path | drop | append function | into cell-path) $id
            }
            [_, _, "hooks", ..] => { $split.agent | update $place {function: $id} }
            _ => {
                let places = "a tool's `run` or a hook in an event's list"
                raise {kind: usage, message: $"($place) is a closure, and only ($places) can be"}
            }
        }
        {agent: $agent, closures: ($split.closures | insert $id { $definition | get $place })}
    }
}

def closure-paths [value: any, path: list<any>]: nothing -> list<list<any>> {
    # A schema holds no closure, and can be deeper than Nushell lets a command recurse.
    match ($path | reverse) { ["parameters", _, "tools", ..] => { return [] } }
    let children = match ($value | describe | split words | first) {
        "closure" => { return [$path] }
        "record" => { $value | transpose index item }
        "list" | "table" => { $value | enumerate }
        _ => []
    }
    $children | each --flatten {|child| closure-paths $child.item [...$path $child.index] }
}

# The response to `_mm/function` or `_mm/hook`.
export def call-closure [closures: record, request: record<method: string, params: record>]: nothing -> record {
    if $request.inexact? != null { return {error: {code: $INTERNAL_ERROR, message: $request.inexact}} }
    let params = $request.params
    try {
        let closure = $closures | get $params.function
        let context = {session_id: $params.sessionId}
        let result = if $request.method == _mm/hook {
            {output: ($params.input | do $closure $params.input $context)}
        } else {
            {value: ($params.arguments | do $closure $params.arguments {...$context, call_id: $params.toolCallId})}
        }
        {result: $result}
    } catch {|error|
        {error: {code: $INTERNAL_ERROR, message: (message-of $error)}}
    }
}

# Asks the permission handler, and fails closed.
export def decide [handler: closure, call: record, session_id: string]: nothing -> any {
    try { $call | do $handler $call {session_id: $session_id} | collect } catch {|error|
        let why = message-of $error | printable
        print --stderr $"minime: the permission handler failed, so the call was refused: ($why)"
        false
    }
}

export def allows [decision: any]: nothing -> bool {
    $decision in [true always]
}

# The response to a permission request. It never picks an option that allows more than the decision does.
export def choose-option [decision: any, options: list<any>]: nothing -> record {
    let kinds = match $decision {
        "always" => [allow_always allow_once]
        true => [allow_once]
        _ => [reject_once reject_always]
    }
    let offered = $options | each {|option| match $option { {kind: _, optionId: _} => $option } }
    let chosen = $kinds | each --flatten {|kind| $offered | where kind == $kind | get optionId }
    if ($chosen | is-empty) { return $QUESTION_CANCELLED }
    let why = match $decision {
        {reason: $reason} if ($reason | describe) == string => {_meta: {mm: {reason: $reason}}}
        _ => ({})
    }
    {result: {outcome: {outcome: selected, optionId: $chosen.0}, ...$why}}
}
