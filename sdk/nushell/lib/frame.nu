# Reading a line from the agent, where `from json` alone would lose it or change it.

# Matches every escape, so that an escaped backslash never starts one. All but a lone surrogate are captured.
const ESCAPE = '(?i)(\\ud[89ab]..\\ud[c-f]..|\\(?!ud[89a-f]).)|\\ud...'

# A number that may be too long for an int. Strings match too, so that their digits are passed over.
const STRING_OR_LONG_NUMBER = '(?<token>"(?:[^"\\]|\\.)*"|[0-9.eE+-]{19,})'

# A line's frame, or null if it holds none.
#
# `from json` would round or refuse an integer that no int can hold. Here it becomes a string of its digits, and the
# frame's `inexact` says so.
export def decode-frame [line: string]: nothing -> any {
    if $line !~ '[:,\[]\s*-?[0-9]{19}' { return (parse-json $line) }
    let long = $line | parse --regex $STRING_OR_LONG_NUMBER | get token | where (is-too-long $it)
    if ($long | is-empty) { return (parse-json $line) }
    let quoted = $line | str replace --all --regex $STRING_OR_LONG_NUMBER {|token|
        if (is-too-long $token) { $'"($token)"' } else { $token }
    }
    let frame = parse-json $quoted
    if ($frame | describe) starts-with record {
        $frame | upsert inexact $"the integer ($long.0) does not fit in Nushell's int"
    }
}

def is-too-long [token: string]: nothing -> bool {
    if $token !~ '^-?[0-9]{19,}$' { return false }
    let limit = if $token starts-with "-" { "-9223372036854775808" } else { "9223372036854775807" }
    ($token | str length) > ($limit | str length) or $token > $limit
}

def parse-json [line: string]: nothing -> any {
    try { $line | from json --strict } catch {
        let mended = $line | str replace --all --regex $ESCAPE {|sound| $sound | default --empty '\ufffd' }
        try { $mended | from json --strict } catch { null }
    }
}
