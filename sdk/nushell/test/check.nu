# Parses and type-checks every file, and holds the exported commands to their help.

use ../minime.nu

const ROOT = path self ..
const LONGEST_LINE = 120

def file-faults [file: path]: nothing -> list<string> {
    let is_module = ($file | path dirname | path basename) not-in [bench examples test]
    nu-check --debug --as-module=$is_module $file
    open --raw $file | lines | enumerate | where ($it.item | str length --chars) > $LONGEST_LINE | each {|line|
        $"($file):($line.index + 1) is longer than ($LONGEST_LINE) characters"
    }
}

def help-faults [command: record]: nothing -> list<string> {
    let parameters = $command.signatures | values | first | where parameter_type not-in [input output]
    let script = {|example| $"use ($ROOT | path join minime.nu | to nuon); def f [agent chat turn id] { ($example) }" }
    [
        (if $command.description == "" { "no description" })
        (if ($command.examples | is-empty) { "no example" })
        ...($parameters | where description == "" | each { $"no help for ($in.parameter_name)" })
        ...($command.examples.example | where not (do $script $it | nu-check) | each { $"a bad example: ($in)" })
    ] | compact | each {|fault| $"($command.name) has ($fault)" }
}

let files = do { cd $ROOT; glob **/*.nu }
let commands = scope commands | where name starts-with "minime "
let faults = $files | each {|file| file-faults $file } | append ($commands | each {|it| help-faults $it }) | flatten
if ($faults | is-not-empty) { error make --unspanned {msg: ($faults | str join "\n")} }
print $"($files | length) files and ($commands | length) commands checked"
