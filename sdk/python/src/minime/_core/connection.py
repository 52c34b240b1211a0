"""One ACP connection, which all sessions share: what the agent offers, whose each frame is, and when to read."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import __version__
from .._errors import ClosedError, MiniMeError, ProtocolError, UnsupportedError
from .rpc import Rpc, Transport
from .wire import Object, dig, present

if TYPE_CHECKING:
    from .session import Session

PROTOCOL_VERSION = 1


class Feature(enum.Enum):
    """What an agent may advertise. Each value completes "this agent doesn't offer"."""

    DEFINITIONS = "definitions, functions or hooks from code"
    OUTPUT = "typed answers"
    SYSTEM_PROMPT = "a system prompt from the client"
    CLOSE = "closing sessions"
    RESUME = "resuming sessions"
    LOAD = "loading sessions"
    LIST = "listing sessions"
    DELETE = "deleting sessions"
    IMAGES = "images"
    FILES = "attached files"
    STEERING = "steering"


class Demand(enum.Enum):
    """Whether anyone waits for the next frame of a request or a turn."""

    AWAITED = enum.auto()
    STALLED = enum.auto()


class Connection:
    def __init__(self, transport: Transport) -> None:
        self.sessions: dict[str, Session] = {}
        self.rpc = Rpc(
            transport,
            requests={
                "session/request_permission": lambda params: self._session_of(params).ask_permission(params),
                "_mm/function": lambda params: self._session_of(params).call_back(params),
                "_mm/hook": lambda params: self._session_of(params).call_back(params),
            },
            notifications={"session/update": self._update},
        )
        self._transport = transport
        self._features: set[Feature] = set()
        self._demands: dict[Demand, set[object]] = {demand: set() for demand in Demand}
        self._opening: list[str | None] = []
        """The id of each session that is being opened; None for a new one."""
        self._early: dict[str, list[Object]] = {}
        """Updates for sessions that are still being opened, whose ids may not be known yet."""

    async def start(self, definition: Object) -> None:
        await self._transport.open(self.rpc)
        params = present(
            protocolVersion=PROTOCOL_VERSION,
            clientCapabilities={},
            clientInfo={"name": "mini-me-python", "version": __version__},
            _meta={"mm": {"agent": definition}} if definition else None,
        )
        offer = await self.request("initialize", params)
        if (version := dig(offer, "protocolVersion")) != PROTOCOL_VERSION:
            raise ProtocolError(f"the agent speaks version {version} of ACP, and this client {PROTOCOL_VERSION}")
        self._features = _features_in(offer)
        if definition:
            self.require(Feature.DEFINITIONS)

    def offers(self, feature: Feature) -> bool:
        return feature in self._features

    def require(self, feature: Feature) -> None:
        """Fail unless it is offered: agents ignore what they don't know, so asking blindly would fail in silence."""
        if not self.offers(feature):
            raise UnsupportedError(f"this agent doesn't offer {feature.value}")

    def require_blocks(self, blocks: list[Object]) -> None:
        for block in blocks:
            if needed := {"image": Feature.IMAGES, "resource": Feature.FILES}.get(block["type"]):
                self.require(needed)

    async def request(self, method: str, params: Object) -> Any:
        work = object()
        self.track(work, Demand.AWAITED)
        try:
            return await self.rpc.request(method, params)
        finally:
            self.track(work, None)

    async def open(self, method: str, params: Object, create: Callable[[str, list[Object]], Session]) -> Session:
        """Open a session, and route its frames to what `create` makes of its id and its updates so far."""
        wanted = params.get("sessionId")
        # A session has one route, so a second opening would take the first one's updates and callbacks.
        if wanted is not None and (wanted in self.sessions or wanted in self._opening):
            raise MiniMeError(f"session {wanted} is already open", "busy")
        self._opening.append(wanted)
        try:
            response = await self.request(method, params)
            session_id = params.get("sessionId", dig(response, "sessionId"))
            if not isinstance(session_id, str):
                raise ProtocolError(f"the agent answered {method} with no sessionId")
            session = self.sessions[session_id] = create(session_id, self._early.pop(session_id, []))
            return session
        finally:
            self._opening.remove(wanted)
            if not self._opening:
                self._early.clear()

    def track(self, work: object, demand: Demand | None) -> None:
        """Note who waits. All share one pipe, so reading pauses for a slow consumer only while nobody else does."""
        for works in self._demands.values():
            works.discard(work)
        if demand:
            self._demands[demand].add(work)
        self._transport.set_paused(bool(self._demands[Demand.STALLED]) and not self._demands[Demand.AWAITED])

    async def close(self) -> None:
        self.rpc.end(ClosedError("the agent is closed"))
        await self._transport.close()

    def _update(self, params: object, size: int) -> None:
        session_id, update = dig(params, "sessionId"), dig(params, "update")
        if not isinstance(session_id, str) or not isinstance(dig(update, "sessionUpdate"), str):
            return
        if session := self.sessions.get(session_id):
            session.receive(update, size)
        elif self._opening:
            self._early.setdefault(session_id, []).append(update)

    def _session_of(self, params: object) -> Session:
        session_id = dig(params, "sessionId")
        if session_id not in self.sessions:
            raise ProtocolError(f"no session {session_id} is open")
        return self.sessions[session_id]


def _features_in(offer: Object) -> set[Feature]:
    capabilities = offer.get("agentCapabilities")
    extensions = dig(capabilities, "_meta", "mm", "extensions") or ()
    advertised = {
        Feature.DEFINITIONS: "agent" in extensions,
        Feature.OUTPUT: "output" in extensions,
        Feature.SYSTEM_PROMPT: dig(capabilities, "sessionCapabilities", "systemPrompt"),
        Feature.CLOSE: dig(capabilities, "sessionCapabilities", "close"),
        Feature.RESUME: dig(capabilities, "sessionCapabilities", "resume"),
        Feature.LIST: dig(capabilities, "sessionCapabilities", "list"),
        Feature.DELETE: dig(capabilities, "sessionCapabilities", "delete"),
        Feature.LOAD: dig(capabilities, "loadSession"),
        Feature.IMAGES: dig(capabilities, "promptCapabilities", "image"),
        Feature.FILES: dig(capabilities, "promptCapabilities", "embeddedContext"),
        Feature.STEERING: any(dig(place, "_meta", "steering", "supported") for place in (offer, capabilities)),
    }
    # An empty object means yes.
    return {feature for feature, value in advertised.items() if value not in (None, False)}
