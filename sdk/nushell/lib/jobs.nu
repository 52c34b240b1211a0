# Messages between jobs. Each is tagged, so the program's own mail is left alone.

use failure.nu [CLOSED details-of]

# The tag under which this module's jobs take their orders.
export const INBOX = 1

# Starts a job that says nothing when Ctrl-C or a cancel ends it.
export def spawn-job [work: closure]: nothing -> int {
    job spawn {
        try { do $work } catch {|error|
            if $error.msg != "Operation interrupted" { print --stderr $error.rendered }
        }
    }
}

# Ends a job that may have ended already.
export def kill-job [job: int]: nothing -> nothing {
    try { job kill $job } catch { null }
}

export def is-alive [job: int]: nothing -> bool {
    $job in (job list).id
}

# Waits for jobs to end, but no longer than `patience`.
export def await-end [jobs: list<int>, patience: duration]: nothing -> nothing {
    let deadline = (date now) + $patience
    for job in $jobs {
        while (is-alive $job) and (date now) < $deadline { sleep 5ms }
    }
}

# Sends a message, unless its job has ended.
export def post [job: int, message: any, --tag: int = $INBOX]: nothing -> nothing {
    try { $message | job send $job --tag $tag } catch { null }
}

# A number that serves as a tag and as a JSON-RPC id.
export def new-id []: nothing -> int {
    random int 1024..(2 ** 53 - 1)
}

# A place in this job's mailbox for answers.
export def new-address []: nothing -> record<job: int, tag: int> {
    {job: (job id), tag: (new-id)}
}

export def deliver [to: record<job: int, tag: int>, message: any]: nothing -> nothing {
    post $to.job $message --tag $to.tag
}

# The next message, or null if none comes in time.
export def poll [tag: int, patience: duration = 0sec]: nothing -> any {
    try { job recv --tag $tag --timeout $patience } catch {|error|
        # Ctrl-C is caught here too, and must go on.
        if (details-of $error).code != "nu::shell::job::recv_timeout" { $error.raw }
    }
}

# The next message, or null once a job that it depends on has ended. The wait is cut into short ones, which also
# lets the threads of a `par-each` take turns at their one mailbox.
export def receive [tag: int, senders: list<int>, --every: duration = 20ms]: nothing -> any {
    loop {
        let message = poll $tag $every
        if $message != null { return $message }
        for job in $senders {
            if not (is-alive $job) { return (poll $tag) }
        }
    }
}

# Waits for a job's answer, which is `{ok: value}` or `{error: failure}`.
export def answer-from [job: int, to: record<job: int, tag: int>]: nothing -> record {
    receive $to.tag [$job] | default {error: $CLOSED}
}

# Sends a message with an address in `to`, and waits for the answer.
export def ask [job: int, message: record]: nothing -> record {
    if not (is-alive $job) { return {error: $CLOSED} }
    let to = new-address
    post $job {...$message, to: $to}
    answer-from $job $to
}

# Adds to a pile in this job's own mailbox. Adding to a list or a string would copy all of it each time.
export def stash [pile: int, item: any]: nothing -> nothing {
    $item | job send (job id) --tag $pile
}

# Empties a pile, oldest first.
export def unstash [pile: int]: nothing -> list<any> {
    0.. | each { [(poll $pile)] } | take while { $in.0 != null } | each { $in.0 } | collect
}
