"""What a user's type checker must see. mypy checks this file, and reports an ignore that isn't needed."""

from dataclasses import dataclass

from typing_extensions import assert_type

from minime import Agent, AsyncAgent, HookInput, HookOutput, tool


@dataclass
class Invoice:
    total: int


@tool(confirm=False)
def double(number: int) -> int:
    return 2 * number


async def guard(event: HookInput) -> HookOutput | None:
    return {"decision": "block"} if event["tool_name"] == "shell" else None


def halt(event: HookInput) -> HookOutput:
    return {"continue": not event["is_error"], "stopReason": "A tool failed."}


def blocking() -> None:
    agent = Agent(model={"name": "m"}, tools=["shell", double], hooks={"pre_tool_use": [guard], "stop": [print]})
    assert_type(double(1), int)
    assert_type(agent.run("Hi", output=Invoice).output, Invoice)
    assert_type(agent.new_session().stream("Hi", output=list[Invoice]).result().output, list[Invoice])
    for event in agent.stream("Hi", output={"type": "integer"}):
        if event.type == "tool_call":
            assert_type(event.call.name, str)

    double("1")  # type: ignore[arg-type]
    Agent(sytem="Hi")  # type: ignore[call-arg]
    Agent(tools=["shel"])  # type: ignore[list-item]


async def asynchronous() -> None:
    agent = await AsyncAgent.connect("wss://example.com/acp", token="token")
    assert_type(agent, AsyncAgent)
    assert_type((await agent.run("Hi", output=Invoice)).output, Invoice)
