# Runs each example as it is, and those in the help that state a result.

use std/assert
use ../minime.nu
use support.nu *

const ROOT = path self ..

def output-of [example: string]: nothing -> string {
    let ended = ^$nu.current-exe --no-config-file ($ROOT | path join examples $example) | complete
    assert equal [$ended.exit_code $ended.stderr] [0 ""]
    $ended.stdout
}

export def "test the run example" [] {
    script {text: Paris}
    assert equal (output-of run.nu) "Paris\n"
}

export def "test the stream example" [] {
    script {text: ["It calls " "itself."]}
    assert equal (output-of stream.nu) "It calls itself.\n"
}

export def "test the cancel example" [] {
    script {text: ["1" {pause: 600} "2"]}
    assert equal (output-of cancel.nu) "cancelled after \"1\"\n"
}

export def "test the confirm example" [] {
    "Buy milk" | save note.txt
    script (call read_file {path: note.txt}) {when: "Only file names", ...(call list_files)} {echo: input}
    assert ((output-of confirm.nu) =~ '(?s)asks for read_file.*asks for list_files.*note\.txt')
}

export def "test the function example" [] {
    script (call order_status {id: A-1042}) {when: DHL, ...(call final_answer {shipped: true, carrier: DHL})}
    assert equal (output-of function.nu) "On its way with DHL\n"
}

export def "test the results in the help" [] {
    let prelude = $"use ($ROOT | path join minime.nu | to nuon)"
    let evaluate = {|code| ^$nu.current-exe --no-config-file -c $"($prelude); ($code) | to nuon" | from nuon }
    let examples = do $evaluate "scope commands | where category == minime | get examples | flatten | compact result"
    assert not ($examples | is-empty)
    for example in $examples { assert equal (do $evaluate $example.example) $example.result }
}
