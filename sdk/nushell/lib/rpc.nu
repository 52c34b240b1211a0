# JSON-RPC: frames to lines, and the calls by which any job speaks through a connection.

use failure.nu [message-of unwrap]
use jobs.nu *

export const MESSAGE_LIMIT = 64MiB
export const METHOD_NOT_FOUND = {code: -32601, message: "Method not found"}
export const INTERNAL_ERROR = -32603
export const REQUEST_CANCELLED = {code: -32800, message: "Request cancelled"}

# `{ok: line}`, or the failure of a frame that cannot be sent.
export def encode-frame [frame: record]: nothing -> record {
    try {
        let line = {jsonrpc: "2.0", ...$frame} | to json --raw
        if ($line | str length | into filesize) <= $MESSAGE_LIMIT { {ok: $line} } else {
            {error: {kind: limit, message: "the message is over the protocol's limit of 64 MiB"}}
        }
    } catch {|error|
        {error: {kind: usage, message: $"the value cannot be written as JSON: (message-of $error)"}}
    }
}

# A response as `{ok: result}`, with the frame's `inexact`, or as `{error: failure}`.
export def outcome-of [response: record]: nothing -> record {
    match $response {
        {error: {message: $message, data: {mm: {kind: $kind}}}} => {
            error: {...($response.error.data.mm | reject --optional message), message: $"($message)"}
        }
        {error: {message: $message}} => {error: {kind: protocol, message: $"($message)"}}
        {result: $result} => {ok: $result, inexact: $response.inexact?}
        _ => {error: {kind: protocol, message: "the agent's response has neither a result nor an error"}}
    }
}

# Sends a request. Its outcome goes to the address `to`, with the request's `id` added.
export def send-request [connection: int, call: record<id: int, method: string, params: record>, to: record] {
    match (encode-frame $call) {
        {ok: $line} => {
            post $connection {request: $line, ...($call | select id method), session: $call.params.sessionId?, to: $to}
        }
        $failed => { deliver $to {...$failed, id: $call.id} }
    }
}

# Sends a request and waits for its outcome.
export def try-request [connection: int, method: string, params: record]: nothing -> record {
    let to = new-address
    send-request $connection {id: $to.tag, method: $method, params: $params} $to
    answer-from $connection $to
}

# Sends a request and waits for its result.
export def request [connection: int, method: string, params: record]: nothing -> any {
    try-request $connection $method $params | unwrap
}

export def notify [connection: int, method: string, params: record]: nothing -> nothing {
    post $connection {write: (encode-frame {method: $method, params: $params} | unwrap)}
}

# Answers one of the agent's requests with `{result}` or `{error}`. A result that cannot be sent becomes an error.
export def respond [connection: int, id: any, response: record]: nothing -> nothing {
    match (encode-frame {id: $id, ...$response}) {
        {ok: $line} => { post $connection {write: $line} }
        {error: $failure} => { respond $connection $id {error: {code: $INTERNAL_ERROR, message: $failure.message}} }
    }
}
