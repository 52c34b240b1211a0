"""The Python client's part in `make bench-clients`. `bench/clients.js` says what it must do."""

import sys

from minime import Agent, tool


@tool(confirm=False)
def noop() -> str:
    """Does nothing."""
    return "ok"


file, prompt, words, calls = sys.argv[1:]
with Agent(file, tools=[noop]) as agent:
    turn = agent.stream(prompt)
    pieces: list[str] = []
    for event in turn:
        if event.type == "text":
            if not pieces:
                print("text", flush=True)
            pieces.append(event.text)
    answered = sum(call.output == "ok" for call in turn.result().tool_calls)
    if "".join(pieces) != "word " * int(words) or answered != int(calls):
        sys.exit("the reply is wrong")

    print(len(pieces), flush=True)
    sys.stdin.read()
