# The transport: a job that runs the agent's process.
#
# It writes each string that is posted to it as a line, and ends the input at `END_OF_INPUT`. Its owner gets a
# `line` for each that it reads, a `gate` now and then, and at last `ended`.

use jobs.nu *

export const END_OF_INPUT = ""

const BYTES_BETWEEN_GATES = 256 * 1024
const STDERR_TAIL = 8192

# Starts the process, with the calling job as its owner.
export def spawn-child [command: list<string>]: nothing -> int {
    let owner = job id
    spawn-job {
        let log = mktemp --tmpdir minime-XXXXXXXX.log
        let folder = $env.PWD
        cd / # `ls` and `rm` fail in a folder that has since been deleted.
        try {
            let status = try { relay $command $folder $log $owner } catch {|error|
                $error.exit_code? | default {|| $error.msg }
            }
            post $owner {ended: (exit-failure $command.0 $status (tail $log))}
        } finally {
            rm --force --permanent $log
            post (job id) $END_OF_INPUT # Frees the thread that feeds the process.
        }
    }
}

def relay [command: list<string>, folder: path, log: path, owner: int]: nothing -> int {
    cd $folder
    0..
    | each { job recv --tag $INBOX }
    | take until {|line| $line == $END_OF_INPUT }
    | to text
    | run-external ...$command err> $log
    | into binary
    | bytes split 0x[0a] # Up to Nushell 0.111, `lines` fails on bytes that are not UTF-8.
    | generate {|line, unchecked|
        post $owner {line: ($line | decode utf-8)}
        if $unchecked < $BYTES_BETWEEN_GATES { return {next: ($unchecked + ($line | bytes length))} }
        wait-at-gate $owner
        {next: 0}
    } 0
    | ignore
    0 # Any other status has raised by now.
}

# A mailbox takes any amount, so the reader asks for leave to go on. It cannot wait for a message, as the thread
# that feeds the process holds the mailbox. It waits instead for the end of a job, which the owner ends by a message.
def wait-at-gate [owner: int]: nothing -> nothing {
    let gate = spawn-job { receive $INBOX [$owner] --every 1sec }
    post $owner {gate: $gate}
    while (is-alive $gate) { sleep 5ms }
}

def tail [log: path]: nothing -> string {
    let size = ls $log | get 0.size | into int
    open --raw $log | into binary | skip ([0 ($size - $STDERR_TAIL)] | math max) | decode utf-8 | str trim
}

# `status` is an exit code, a signal's number negated, or why the process could not be run.
def exit-failure [program: string, status: any, stderr: string]: nothing -> record {
    if ($status | describe) == string { return {kind: start, message: $"cannot run ($program): ($status)"} }
    let how = if $status < 0 { $"was ended by signal (0 - $status)" } else { $"exited with status ($status)" }
    let last_words = $stderr | lines | last 1 | each { str substring --grapheme-clusters (-300).. }
    {
        kind: exited
        message: ([$"the agent ($how)" ...$last_words] | str join ": ")
        status: (if $status >= 0 { $status })
        stderr: $stderr
    }
}
