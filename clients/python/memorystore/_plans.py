"""Calls described as data, so that `Client` and `AsyncClient` can run the same ones.

A method of `Operations` returns a plan. Its decorator hands the plan to the client, and tells type
checkers what comes back from each kind of client.
"""

from __future__ import annotations

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from google.protobuf.message import Message

if TYPE_CHECKING:
    from memorystore._async_client import AsyncClient, AsyncPager
    from memorystore._client import Client, Pager

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Page = TypeVar("Page")
Item = TypeVar("Item")


@dataclass(frozen=True)
class Call(Generic[Result]):
    """One request, sent unchanged on every try, and the field of the response to return."""

    request: Message
    result_field: str | None = None

    def result(self, response: Any) -> Result:
        result: Result = getattr(response, self.result_field) if self.result_field else response
        return result


@dataclass(frozen=True)
class Listing(Generic[Page, Item]):
    """A request that is repeated with each page's token."""

    request: Message
    items: Callable[[Page], Iterable[Item]]

    def first(self) -> Call[Page]:
        return Call(self.request)

    def after(self, page: Any) -> Call[Page] | None:
        if not page.next_page_token:
            return None
        return Call(changed(self.request, page_token=page.next_page_token))


@dataclass(frozen=True)
class Stream(Generic[Item]):
    """A stream of events.

    A stream has no deadline, so `probe` goes first: a cheap call that fails in time if the server
    is down. `resume` gives the request that goes on after an event; without it a break is an error.
    """

    request: Message
    probe: Call[Any]
    resume: Callable[[Item], Message] | None = None


def changed(request: Message, **fields: Any) -> Message:
    copy = type(request)()
    copy.CopyFrom(request)
    for name, value in fields.items():
        setattr(copy, name, value)
    return copy


def rpc_of(stub: object, request: Message) -> Any:
    """The stub's method for a request. The contract names each request after its RPC."""
    return getattr(stub, request.DESCRIPTOR.name.removesuffix("Request"))


class _CallMethod(Protocol[Arguments, Result]):  # type: ignore[misc]
    @overload
    def __get__(self, client: Client, owner: Any, /) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(
        self, client: AsyncClient, owner: Any, /
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...


class _ListingMethod(Protocol[Arguments, Page, Item]):
    @overload
    def __get__(self, client: Client, owner: Any, /) -> Callable[Arguments, Pager[Page, Item]]: ...
    @overload
    def __get__(
        self, client: AsyncClient, owner: Any, /
    ) -> Callable[Arguments, AsyncPager[Page, Item]]: ...


class _StreamMethod(Protocol[Arguments, Item]):  # type: ignore[misc]
    @overload
    def __get__(
        self, client: Client, owner: Any, /
    ) -> Callable[Arguments, Generator[Item, None, None]]: ...
    @overload
    def __get__(
        self, client: AsyncClient, owner: Any, /
    ) -> Callable[Arguments, AsyncGenerator[Item, None]]: ...


def unary(
    plan: Callable[Concatenate[Any, Arguments], Call[Result]],
) -> _CallMethod[Arguments, Result]:
    return _run_by("_call", plan)  # type: ignore[no-any-return]


def paged(
    plan: Callable[Concatenate[Any, Arguments], Listing[Page, Item]],
) -> _ListingMethod[Arguments, Page, Item]:
    return _run_by("_list", plan)  # type: ignore[no-any-return]


def streamed(
    plan: Callable[Concatenate[Any, Arguments], Stream[Item]],
) -> _StreamMethod[Arguments, Item]:
    return _run_by("_stream", plan)  # type: ignore[no-any-return]


def _run_by(runner: str, plan: Callable[..., object]) -> Any:
    @functools.wraps(plan)
    def method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, runner)(plan(self, *args, **kwargs))

    return method
