# Runs each command whose name starts with "test" in the files beside this one: `nu suite.nu [PATTERN]`.

const HERE = path self .
const FILES = [client.nu definitions.nu examples.nu]
const PATIENCE = 3min

def names-in [file: path]: nothing -> list<string> {
    open --raw $file | parse --regex '(?m)^export def "(?<name>test [^"]+)"' | get name
}

# Runs a test in a process and a folder of its own, then sees that it left no job, message or file behind.
def outcome-of [file: path, name: string]: nothing -> record {
    let folder = mktemp --directory --tmpdir mm-test-XXXXXX
    mkdir ($folder | path join tmp)
    let code = $"
        use ($file | to nuon) *; use ($HERE | path join support.nu | to nuon) await-no-job; use std/assert
        ($name); await-no-job
        assert error { job recv --timeout 0sec } 'a message was left'
        assert equal \(ls tmp) []"
    let environment = [
        $"PATH=($env.PATH | str join (char esep))" $"MM_BIN=($env.MM_BIN | path expand)" $"HOME=($folder)"
        $"MM_HOME=($folder)/home" $"TMPDIR=($folder)/tmp" $"MM_MODEL=script/($folder)/script.yaml"
    ]
    let test = job spawn { cd $folder; ^env -i ...$environment $nu.current-exe -n -c $code | complete | job send 0 }
    let outcome = try { job recv --timeout $PATIENCE } catch { job kill $test; {exit_code: 1, stderr: "it hung"} }
    rm --recursive --permanent $folder
    $outcome
}

def main [only: string = ""]: nothing -> nothing {
    let results = $FILES | each --flatten {|name|
        let file = $HERE | path join $name
        names-in $file | where $it =~ $only | each {|test|
            let outcome = outcome-of $file $test
            let passed = $outcome.exit_code == 0 and $outcome.stderr == ""
            print (if $passed { $"ok      ($test)" } else { $"FAILED  ($test)\n($outcome.stderr)" })
            $passed
        }
    }
    print $"($results | where $it | length) of ($results | length) tests passed"
    if ($results | is-empty) or false in $results { exit 1 }
}
