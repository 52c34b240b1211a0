# Reviews a pull request in CI. See ../README.md for why this folder must come from the base branch.
name: reviewer
description: Reviews a change, and changes nothing.
model: anthropic/claude-sonnet-4-5
system: |
  You review the change that the prompt holds as a diff. Read the surrounding code before you judge it.
  Report faults, not taste: wrong results, lost data, security holes, missing tests.
  Give each as `path:line`, the fault, and the smallest mend. If there are none, say so in one line.
tools:
  - read_file
  - name: grep
    description: Find a regular expression in the files that git tracks.
    parameters: {type: object, properties: {pattern: {type: string}}, required: [pattern]}
    # Path rules do not bind a command, so it leaves out the same files. Status 1 is no match.
    run: >-
      git grep -nIE -e "$ARG_PATTERN" -- ':(exclude,glob,icase)**/.env*' ':(exclude,glob,icase)**/*.pem'
      || { [ $? = 1 ] && echo Nothing found.; }
  - name: history
    description: The latest commits that touched a file.
    parameters: {type: object, properties: {path: {type: string}}, required: [path]}
    run: git --literal-pathspecs log -5 --format='%h %as %s' -- "$ARG_PATH"
permissions:
  allow: [read_file, grep, history]
  # A checkout's .git/config often holds the job's token.
  deny: ["read_file(.git/)", "read_file(.env*)", "read_file(*.pem)"]
hooks:
  pre_tool_use:
    - {match: read_file, run: 'sh "$MM_AGENT_DIR/tracked-only.sh"', timeout: 10}
limits: {steps: 30, tokens: 400000, seconds: 600}
store: none
