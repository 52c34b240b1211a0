"""A function of the program that the model can call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypedDict, TypeVar, overload

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
R = TypeVar("R")


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    parameters: Mapping[str, Any]
    confirm: bool


class Tool(Generic[P, R]):
    """What `@tool` makes. Calling it calls the function."""

    def __init__(self, function: Callable[P, R], options: ToolOptions) -> None:
        if not callable(function):
            raise TypeError(f"tool takes a function, not {function!r}; a name goes in name=")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.options = options

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Tool[..., R]: ...
    def __get__(self, instance: object, owner: type) -> Tool[..., R]:
        bind = getattr(self.function, "__get__", None)
        return self if instance is None or bind is None else Tool(bind(instance, owner), self.options)


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function or method, sync or async, into a tool.

    The model reads its name, its docstring and a schema made from its hints. `name`, `description` and
    `parameters` (a JSON Schema) replace those. `confirm=False` runs it without asking the permission handler.
    """
    return functools.partial(Tool, options=options) if function is None else Tool(function, options)
