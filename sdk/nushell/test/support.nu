# What the tests share. Each test runs in a scratch folder, with MM_MODEL naming the script there.

use std/assert
use ../minime.nu

# Sets the replies of the model, which is a scripted test double.
export def script [...replies: record]: nothing -> nothing {
    $replies | to json --raw | save --force --raw script.yaml
}

export def call [name: string, arguments: record = {}]: nothing -> record {
    {calls: [{name: $name, arguments: $arguments}]}
}

# Asserts that `work` raises an error of this kind, with a message that matches, and gives the failure.
export def fails [kind: string, pattern: string, work: closure]: nothing -> record {
    let failure = try { do $work | collect; {kind: "no error"} } catch {|error|
        $error | minime failure | default {kind: foreign, message: $error.rendered}
    }
    let fits = $failure.kind == $kind and $failure.message =~ $pattern
    assert $fits $"expected ($kind) and ($pattern), got ($failure | to nuon)"
    $failure
}

# Waits for a condition. The limit only turns a hang into a failure.
export def until [what: string, condition: closure]: nothing -> nothing {
    let deadline = (date now) + 1min
    while not (do $condition) {
        assert ((date now) < $deadline) $"gave up waiting for ($what)"
        sleep 20ms
    }
}

export def await-no-job []: nothing -> nothing {
    until "the jobs to end" { job list | is-empty }
}
