"""A value that is worked out when it is first needed."""

from collections.abc import Callable
from typing import Any


class Deferred[T]:
    """A pickle holds the value, and never what it was worked out from."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make

    @staticmethod
    def of(value: T) -> Deferred[T]:
        return Deferred(lambda: value)

    def get(self) -> T:
        value = self._make()
        self._make = lambda: value
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred.of, (self.get(),)
