"""Run one prompt, and print the answer."""

from pathlib import Path

from minime import Agent

with Agent(Path(__file__).with_name("agent.yaml")) as agent:
    print(agent.run("What is the capital of France?").text)
