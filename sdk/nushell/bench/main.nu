# The Nushell client's part in `make bench-clients`. `bench/clients.js` says what it must do.
use ../minime.nu

def main [file: path, prompt: string, words: int, calls: int] {
    let agent = minime start $file --define {tools: [(minime tool noop "Does nothing." --no-confirm { "ok" })]}

    let rows = minime stream $prompt --agent $agent --full | where type in [text reply]
    | enumerate | each {|row| if $row.index == 0 { print text }; $row.item }
    let pieces = $rows | where type == text | get text
    let answered = $rows | last | get data.tool_calls | where output == ok | length
    if ($pieces | str join) != (1..$words | each { "word " } | str join) or $answered != $calls {
        error make {msg: "the reply is wrong"}
    }

    print ($pieces | length)
    ^cat
    $agent | minime close
}
