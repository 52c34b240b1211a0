# Whether a turn's reply is a success.

# `{ok: reply}` or `{error: failure}`. A strict turn fails wherever the `mm` command would.
export def judge [turn: record, reply: record]: nothing -> record {
    let reply = if $reply.stop_reason == cancelled { $reply | update reason $turn.cancel_reason } else { $reply }
    let why = $reply.reason | default $reply.stop_reason
    let failure = if $turn.typed and "output" not-in $reply {
        {kind: output, message: $"the turn stopped with no typed answer: ($why)"}
    } else if not $turn.strict {
        null
    } else if $reply.stop_reason == refusal {
        {kind: blocked, message: $"a hook or the model refused to go on: ($why)"}
    } else if $reply.stop_reason in [max_tokens max_turn_requests] {
        {kind: limit, message: $"the turn stopped at a limit: ($why)"}
    } else if $reply.stop_reason == cancelled {
        {kind: cancelled, message: (["the turn was cancelled" $reply.reason] | compact | str join ": ")}
    } else if $turn.unasked != null {
        {kind: refused, message: (nobody-to-ask $turn.unasked)}
    }
    if $failure == null { {ok: $reply} } else { {error: $failure} }
}

export def nobody-to-ask [tool: any]: nothing -> string {
    let mend = "pass --on-permission, or allow it in the agent's permissions"
    $"a call of ($tool | to json --raw) was refused because nobody could be asked: ($mend)"
}
