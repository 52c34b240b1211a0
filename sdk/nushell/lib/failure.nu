# Failures travel between jobs as records, `{kind, message, ...}`, and become errors in the caller's pipeline.

export const CODE_PREFIX = "minime::"

# The failure of a call to a job that is gone.
export const CLOSED = {
    kind: closed
    message: "the agent or session is closed; if Ctrl-C ended it, `minime reopen` brings it back"
}

# Raises a failure. The kind is in the error's code, and further fields are in its help, as NUON.
export def raise [failure: record]: any -> error {
    let fields = $failure | reject kind message | compact
    error make --unspanned ({
        msg: ($failure.message | printable)
        code: $"($CODE_PREFIX)($failure.kind)"
        help: (if ($fields | is-not-empty) { $fields | to nuon | printable })
    } | compact)
}

# The value of `{ok: value}`. Raises `{error: failure}`.
export def unwrap []: record -> any {
    let result = $in
    if "error" in $result { raise $result.error } else { $result.ok }
}

# The `msg`, `code`, `help` and `inner` of a caught error. Older versions of Nushell give them as JSON.
export def details-of [error: record]: nothing -> record {
    if "details" in $error { $error.details } else { $error.json | from json }
}

# The details of a caught error and of those that it wraps, outermost first.
export def causes [error: record]: nothing -> list<record> {
    with-inner (details-of $error)
}

def with-inner [details: record]: nothing -> list<record> {
    [$details] ++ ($details.inner | each --flatten {|inner| null | with-inner $inner })
}

# What a caught error says, without the wrappers that pipelines put around it.
export def message-of [error: record]: nothing -> string {
    causes $error | where code != "nu::shell::eval_block_with_input" | get msg | str join ": "
}

# Replaces the characters by which an agent's text could drive a terminal.
export def printable []: string -> string {
    str replace --all --regex '[\p{Cc}\p{Bidi_Control}&&[^\n\t]]' "\u{fffd}"
}
