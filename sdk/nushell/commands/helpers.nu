# For use in permission handlers and catch blocks.

use ../lib/failure.nu [CODE_PREFIX causes details-of printable]
use ../lib/jobs.nu [post]

# Ask at the terminal whether a tool call may run. Ctrl-C there cancels the turn.
@category minime
@example "Decide on each call yourself" { minime run "Tidy up" --config agent.yaml --on-permission { minime confirm } }
export def confirm []: record -> oneof<bool, string> {
    let call = $in
    let who = [...$call.agents $call.name] | str join " > "
    print --stderr ($"($who) ($call.arguments | to json --raw)" | printable)
    let answer = try { input "Allow? [y]es, [a]lways, [N]o: " } catch {|error|
        # `input` takes Ctrl-C as a key, so nothing else hears of it.
        if (details-of $error).code != "nu::shell::io::interrupted" { $error.raw }
        for session in ($env.MINIME_CALLERS? | default [] | last 1) { post $session {cancel: null, reason: Ctrl-C} }
        print --stderr ""
        "no"
    }
    match ($answer | str trim) {
        "y" | "Y" | "yes" => true
        "a" | "A" | "always" => "always"
        _ => false
    }
}

# Read a caught error as {kind, message}, with the further fields of its kind. Gives null for an error from elsewhere.
@category minime
@example "Tell one failure from another" {
    try { minime run "Hi" --config agent.yaml } catch { minime failure | select kind cause? }
}
export def failure []: record -> oneof<record, nothing> {
    let error = $in
    let ours = causes $error | where ($it.code | default "") starts-with $CODE_PREFIX | get --optional 0
    if $ours == null { return null }
    {kind: ($ours.code | str replace $CODE_PREFIX ""), message: $ours.msg, ...($ours.help | default "{}" | from nuon)}
}
