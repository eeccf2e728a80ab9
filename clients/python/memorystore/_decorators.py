"""The decorators that turn a method that returns a plan into a method that runs the plan.

For example, `Operations.get_conversation` is written to return a `Call[Conversation]`. With
`@unary` it passes that plan to the client's `_call`, so it returns a `Conversation` on a `Client`
and a coroutine on an `AsyncClient`.

The protocols here exist for type checkers only. They describe a decorated method as a descriptor,
whose type depends on the kind of client that it is read from.
"""

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, Protocol, overload

from memorystore._pagers import AsyncPager, Pager
from memorystore._plans import Call, Item, Listing, Page, Result, Stream

Arguments = ParamSpec("Arguments")


class _Blocking(Protocol):
    """Matches `Client`, which cannot be imported here because it imports this module."""

    def _call(self, call: Call[Result]) -> Result: ...


class _Async(Protocol):
    """Matches `AsyncClient`."""

    async def _call(self, call: Call[Result]) -> Result: ...


class _UnaryMethod(Protocol[Arguments, Result]):  # type: ignore[misc]
    """The type of a method decorated with `unary`."""

    @overload
    def __get__(self, client: _Blocking, owner: Any, /) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(
        self, client: _Async, owner: Any, /
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...


class _PagedMethod(Protocol[Arguments, Page, Item]):
    """The type of a method decorated with `paged`."""

    @overload
    def __get__(
        self, client: _Blocking, owner: Any, /
    ) -> Callable[Arguments, Pager[Page, Item]]: ...
    @overload
    def __get__(
        self, client: _Async, owner: Any, /
    ) -> Callable[Arguments, AsyncPager[Page, Item]]: ...


class _StreamedMethod(Protocol[Arguments, Item]):  # type: ignore[misc]
    """The type of a method decorated with `streamed`."""

    @overload
    def __get__(
        self, client: _Blocking, owner: Any, /
    ) -> Callable[Arguments, Generator[Item, None, None]]: ...
    @overload
    def __get__(
        self, client: _Async, owner: Any, /
    ) -> Callable[Arguments, AsyncGenerator[Item, None]]: ...


def unary(
    make_plan: Callable[Concatenate[Any, Arguments], Call[Result]],
) -> _UnaryMethod[Arguments, Result]:
    return _run_with("_call", make_plan)  # type: ignore[no-any-return]


def paged(
    make_plan: Callable[Concatenate[Any, Arguments], Listing[Page, Item]],
) -> _PagedMethod[Arguments, Page, Item]:
    return _run_with("_list", make_plan)  # type: ignore[no-any-return]


def streamed(
    make_plan: Callable[Concatenate[Any, Arguments], Stream[Item]],
) -> _StreamedMethod[Arguments, Item]:
    return _run_with("_stream", make_plan)  # type: ignore[no-any-return]


def _run_with(runner_name: str, make_plan: Callable[..., object]) -> Any:
    """Return a method that makes a plan and passes it to the client's method `runner_name`."""

    @functools.wraps(make_plan)
    def method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, runner_name)(make_plan(self, *args, **kwargs))

    return method
