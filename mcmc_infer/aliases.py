"""Other libraries' names for our arguments."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from mcmc_infer.errors import ModelError

Function = TypeVar("Function", bound=Callable[..., Any])


def aliases(**ours: str) -> Callable[[Function], Function]:
    """Let a function take each of these keywords in place of the one that it names."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            for alias in ours.keys() & keywords.keys():
                if ours[alias] in keywords:
                    raise ModelError(f"{alias}= is another name for {ours[alias]}=. Give only one of them.")
                keywords[ours[alias]] = keywords.pop(alias)
            return function(*arguments, **keywords)

        return cast(Function, call)

    return decorate
