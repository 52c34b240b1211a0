"""Stop a turn part-way. A cancel is a stop reason, and the text so far is kept."""

from pathlib import Path

from minime import Agent

with Agent(Path(__file__).with_name("agent.yaml")) as agent:
    turn = agent.stream("Count from 1 to 1000.")
    for event in turn:
        if event.type == "text":
            turn.cancel()
    reply = turn.result()
    print(f"{reply.stop_reason} after {reply.text!r}")
