"""Decide which tool calls may run."""

from pathlib import Path

from minime import Agent, Decision, Refusal, ToolCall


def only_list_files(call: ToolCall) -> Decision:
    print(f"The model asks for {call.name} {call.arguments!r}")
    return call.name == "list_files" or Refusal("Only file names may be seen.")


with Agent(Path(__file__).with_name("agent.yaml"), on_permission=only_list_files) as agent:
    print(agent.run("List the files under the path .").text)
