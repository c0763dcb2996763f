"""A value that is worked out when it is first needed."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Deferred(Generic[T]):
    """A pickle holds the value, and never what it was worked out from."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make

    @staticmethod
    def of(value: T) -> "Deferred[T]":
        return Deferred(lambda: value)

    def get(self) -> T:
        value = self._make()
        self._make = lambda: value
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred.of, (self.get(),)


class once(Generic[T]):
    """As `cached_property`, whose one lock in Python 3.11 would make threads take turns."""

    def __init__(self, method: Callable[[Any], T]) -> None:
        self._method, self.__doc__ = method, method.__doc__

    def __get__(self, instance: Any, _: type | None = None) -> T:
        value = vars(instance)[self._method.__name__] = self._method(instance)
        return value
