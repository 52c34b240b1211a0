"""Print the answer as it is written, with asyncio."""

import asyncio
from pathlib import Path

from minime import AsyncAgent


async def main() -> None:
    async with AsyncAgent(Path(__file__).with_name("agent.yaml")) as agent:
        async for event in agent.stream("Explain recursion in three sentences."):
            if event.type == "text":
                print(event.text, end="", flush=True)
    print()


asyncio.run(main())
