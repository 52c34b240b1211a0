"""Give the model a function of this program, and get a typed answer back."""

from dataclasses import dataclass

from minime import Agent, tool

ORDERS = {"A-1042": {"carrier": "DHL", "days_left": 3}}


@tool
def order_status(order_id: str) -> object:
    """Look up an order's carrier and the days left until it arrives.

    Args:
        order_id: The order's id.
    """
    return ORDERS.get(order_id, "There is no such order.")


@dataclass
class Delivery:
    carrier: str
    days_left: int


with Agent(tools=[order_status]) as agent:
    reply = agent.run("Look up the status of order A-1042.", output=Delivery)

for call in reply.tool_calls:
    print(f"{call.name}({call.arguments}) -> {call.output}")
print(reply.output)
