# Whatever the module declares of an agent file is held to `mm -schema`.

use std/assert
use ../minime.nu
use ../lib/callbacks.nu [split-definition]

const MODULE = path self ../minime.nu

export def "test define has the keys and types of mm -schema" [] {
    let schema = ^$env.MM_BIN -schema | from json
    let flags = flags-of define
    let wanted = $schema.properties | items {|key, property| [$key (shape-of $property $schema)] } | into record
    assert equal ($flags | each {|flag| [$flag.key ($flag.syntax_shape | default bool)] } | into record) $wanted

    let everything = (minime define --name name --description description --model model --system system --yolo
        --system-files [system_files] --skills [skills] --tools [tools] --pass-env [env] --store store
        --mcp {mcp: 1} --agents {agents: 1} --permissions {permissions: 1} --hooks {hooks: 1} --sandbox {sandbox: 1}
        --limits {limits: 1})
    assert equal ($everything | columns | sort) ($wanted | columns | sort)
    for it in ($everything | reject yolo | transpose key value) { assert str contains ($it.value | to nuon) $it.key }
}

export def "test the help of define names the inner keys of mm -schema" [] {
    let types = ^$env.MM_BIN -schema | from json | get '$defs'
    let help = flags-of define | each {|flag| [$flag.key $flag.description] } | into record
    for it in ({permissions: Permissions, limits: Limits, hooks: Hook, sandbox: Sandbox} | transpose key type) {
        let keys = $types | get $it.type | get properties | reject --optional function | columns
        let listed = $help | get $it.key | split row ": " | last | split row --regex ', | and '
        assert equal ($listed | sort) ($keys | sort)
    }
    for key in [name base_url] { assert ($key in $help.model and $key in $types.Model.properties) }
}

export def "test tools and hook closures travel as mm -schema has them" [] {
    let schema = ^$env.MM_BIN -schema | from json
    let types = $schema.'$defs'
    let tool = minime tool look "Looks." --parameters {type: object} --no-confirm { 1 }
    let hooks = $types.Hooks.properties | items {|event| [$event [{ 1 } {run: { 1 }, match: a, timeout: 0.5}]] }
    let sent = (split-definition {tools: [$tool], hooks: ($hooks | into record)} agent).agent

    let shapes = {|value| $value | items {|key, it| [$key ($it | describe | split words | first)] } | into record }
    let wanted = {|type|
        $type.properties | reject run | items {|key, it| [$key (shape-of $it $schema)] } | into record
    }
    assert equal (do $shapes $sent.tools.0) (do $wanted $types.Tool)
    for pair in ($sent.hooks | values) {
        assert equal (do $shapes $pair.0) (do $wanted $types.Hook | select function)
        assert equal (do $shapes $pair.1) (do $wanted $types.Hook)
    }
}

# A command's flags, each with its key in an agent file.
def flags-of [command: string]: nothing -> table {
    let listing = $"scope commands | where name == 'minime ($command)' | get 0.signatures.nothing | to nuon"
    ^$nu.current-exe --no-config-file -c $"use ($MODULE | to nuon); ($listing)"
    | from nuon
    | where parameter_type in [named switch]
    | insert key {|flag| $flag.parameter_name | str replace pass- "" | str snake-case }
}

# The Nushell type for a JSON Schema, as deep as flags go.
def shape-of [property: record, root: record]: nothing -> any {
    let property = if '$ref' in $property { $root.'$defs' | get ($property.'$ref' | path basename) } else { $property }
    match $property {
        {anyOf: $choices} => {
            let shapes = $choices | each {|choice| shape-of $choice $root } | sort
            if ($shapes | length) == 1 { $shapes.0 } else { $"oneof<($shapes | str join ', ')>" }
        }
        {type: "array", items: $item} => $"list<($item.type? | default any)>"
        {type: $type} => {
            {string: string, boolean: bool, number: float, object: record, "null": null} | get ([] | append $type).0
        }
    }
}
