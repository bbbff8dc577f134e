"""Let a trace follow the calls that offer no hook: `math.exp`, `np.array`, `X.dot(b)`, SciPy's functions and others.

The user's functions run on proxies, so every call comes here, however its function was imported or stored. One that is
given a parameter goes to the stand-in registered under its public name, such as "scipy.linalg.cholesky".
"""

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcmc_infer.compiler import advice, conversions
from mcmc_infer.compiler.buffers import Buffers
from mcmc_infer.compiler.by_source import follow_or_enter
from mcmc_infer.compiler.callbacks import CALLING_BACK
from mcmc_infer.compiler.composite import Composite
from mcmc_infer.compiler.graph import UntraceableError
from mcmc_infer.compiler.helpers import Helpers
from mcmc_infer.compiler.hooks import KEEP_OPAQUE
from mcmc_infer.compiler.libraries import dynamics, interpolation, quadrature, roots, sparse, statistics  # noqa: F401
from mcmc_infer.compiler.loops import convergence, statements  # noqa: F401
from mcmc_infer.compiler.loops.sequences import Combined, is_table
from mcmc_infer.compiler.loops.variables import Variables
from mcmc_infer.compiler.ode import SOLVERS
from mcmc_infer.compiler.opaque import follow_or_keep
from mcmc_infer.compiler.proxies import Interceptor, Watched, held, plain
from mcmc_infer.compiler.selections import Selection
from mcmc_infer.compiler.traced import IMPLEMENTATIONS, Traced, find_traced

# Their lists are of arrays. Any other list that NumPy is given stands for one array.
OF_ARRAYS = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.select, np.linalg.multi_dot,
             np.block, np.piecewise)  # fmt: skip
IN_PLACE = (operator.iadd, operator.isub, operator.imul, operator.itruediv, operator.ifloordiv, operator.imod,
            operator.ipow, operator.imatmul, operator.iand, operator.ior, operator.ixor)  # fmt: skip
WRITING = (*IN_PLACE, operator.setitem, np.fill_diagonal, np.copyto, np.add.at)  # into their first argument


class Tracing(Interceptor):
    """Calls the user's functions with stand-ins in place of the library functions that a trace could not follow."""

    intercepted_builtins = ("type", "float", "int", "complex", "max", "min", "range", "zip", "enumerate", "reversed")

    def __init__(self, traced: Traced) -> None:
        super().__init__()
        self.traced, self.buffers = traced, Buffers(traced.tape)
        self.builtins["super"] = self._super
        self.builtins["len"] = lambda sized: sized.size if type(sized) is Selection else len(sized)
        self._depth, self._helpers = 0, Helpers(self)

    def __call__(self, function: Any) -> Callable[..., Any]:
        is_done = type(function) is partial and function.func == self.call_back
        return function if is_done else partial(self.call_back, function)

    def call_back(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._depth += 1
        tape, loop = self.traced.tape, self.traced.tape.converging
        try:
            return self._current(self.call(function, *map(self.wrap, args), **self._wrap_values(kwargs)))
        finally:
            if tape.converging is not loop:  # the function left it in the middle of a traced turn
                tape.converging.turns.close()
            self._depth -= 1
            if not self._depth:
                self.buffers.release()

    def run_copy(self, copy: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return copy(*args, **kwargs) if KEEP_OPAQUE.get() else self._helpers.call(copy, args, kwargs)

    def wrap(self, value: Any) -> Any:
        if type(value) is Traced or issubclass(type(value), Composite):
            return value
        if value is float or value is int or value is complex:  # so that `type(x) is float` holds
            return self.builtins[value.__name__]
        return super().wrap(value)

    def unwrap(self, value: Any) -> Any:
        return self.buffers.current(value) if type(value) is np.ndarray else value

    def iterate(self, value: Any) -> Iterator[Any]:
        if type(value) is np.ndarray:  # which the loop may write into
            items: Any = (self.wrap(self.unwrap(value)[index]) for index in range(len(value)))
        else:
            items = value if type(value) is Combined else super().iterate(value)
        return statements.iterate(self.traced.tape, Watched(self, value), items)

    def assign(self, target: Watched, key: Any, value: Any) -> None:
        self.apply(operator.setitem, (target, key, value), {})

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function is range:
            return Watched(self, range(*args, **kwargs))
        if function is zip or function is enumerate or function is reversed:
            return Combined(self.traced.tape, function, args, kwargs)
        if type(function) is type and function.__new__ is object.__new__ and self.enters(function.__init__):  # type: ignore[misc,comparison-overlap]
            self.call(function.__init__, made := self.wrap(object.__new__(function)), *args, **kwargs)  # type: ignore[misc]
            return made
        return super().call(function, *args, **kwargs)

    def apply(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        owner = function.__self__ if type(function) in (MethodType, BuiltinFunctionType) else None
        if type(owner) is np.ndarray:
            return self.apply(partial(_method, function.__name__), (self.wrap(owner), *args), kwargs)
        if function is operator.getitem and type(args[1]) is Traced and self.traced.tape.turn and is_table(args[0]):
            return self.traced.lift(held(args[0]))[args[1]]
        if function is functools.reduce:  # which only calls back
            return function(*args)
        is_operator = owner is operator.add.__self__  # type: ignore[attr-defined]
        if is_operator and type(held(args[0])) in (list, tuple, dict) and not _is_arithmetic(function, args):
            return self.wrap(function(*plain(args)))  # without a search through the container
        if function is operator.getitem and type(array := held(args[0])) is np.ndarray and _is_view(array, args[1]):
            return self.wrap(array[plain(args[1])])  # which reads no element
        args, kwargs = self._take_over(function, args, kwargs)
        args, kwargs = self._current(args), self._current(kwargs)
        name = advice.public_name(function)
        if name.startswith("scipy.integrate.") and (solver := SOLVERS.get(function.__name__)):
            args, kwargs = self._following(args, kwargs)
            return self.wrap(solver(self.traced, *args, **kwargs))
        stand_in = _stand_in(function, owner, args)
        holder = function if owner is None else owner
        if stand_in and len(args) == 1 and isinstance(args[0], Iterator):  # as in max(x * t for t in times)
            args = (self._current(list(args[0])),)
        calls_back = getattr(stand_in, "func", None) in CALLING_BACK or stand_in in CALLING_BACK
        holds_parameter = stand_in and (_holds_parameter(holder) or any(map(interpolation.is_traced_spline, args)))
        if find_traced((args, tuple(kwargs.values()))) is None and not holds_parameter:
            if not calls_back:
                return self.wrap(function(*args, **kwargs))
            if found := self.traced.tape.attempt(lambda: [_of_data(function, args, kwargs)]):
                return self.wrap(found[0])
        if calls_back:
            stand_in = partial(self._calling_back, stand_in)
        follow = partial(self._follow, function, owner, stand_in, args, kwargs)
        follow = partial(follow_or_enter, self, follow, function, args, kwargs)
        if KEEP_OPAQUE.get() and (_is_foreign(function) or name.startswith("numpy.linalg.")):
            return self.wrap(follow_or_keep(follow, function, args, kwargs))
        return self.wrap(follow())

    def _follow(self, function: Any, owner: Any, stand_in: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What foreign code raises on meeting a traced array is a refusal, even if the user's function catches it."""
        args, kwargs = self._following(args, kwargs)
        try:
            return stand_in(*args, **kwargs) if stand_in else self._with_lists(function, owner, args, kwargs)
        except UntraceableError:
            raise
        except (TypeError, NotImplementedError) if stand_in else Exception as error:  # noqa: B030
            tape, name = self.traced.tape, advice.public_name(function)
            if not stand_in and not _is_foreign(function):
                raise
            raise tape.refusal or tape.refuse(
                *advice.unsupported(name + " with these arguments" * bool(stand_in))
            ) from error

    def enter(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of a private copy of a library's function."""
        return self._current(self._copy(function)(*map(self.wrap, args), **self._wrap_values(kwargs)))

    def _calling_back(self, stand_in: Any, *args: Any, **kwargs: Any) -> Any:
        """With the functions that it is given, a library's too, made to run on proxies."""
        if stand_in in CALLING_BACK:
            args = (*map(self, args[:1]), *args[1:])
        else:  # a method, with its object
            stand_in, args = stand_in.func, (*stand_in.args, *args)
        before = Variables(self, hidden=(args, kwargs))
        result = stand_in(self.traced.lift(0.0), *args, **kwargs)
        if before.have_changed:
            raise self.traced.tape.refuse(*advice.LEFT_BEHIND)
        return result

    def _take_over(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The arguments, with a traced array in place of a plain one into which a parameter is to be written."""
        place = function.nin if type(function) is np.ufunc else 0 if _writes(function) else len(args)
        target = held(args[place] if place < len(args) else kwargs.get("out"))
        if type(target) is not np.ndarray:
            return args, kwargs
        others = self._current([args[:place], args[place + 1 :], [v for k, v in kwargs.items() if k != "out"]])
        if find_traced(others) is None:
            return args, kwargs
        traced = self.buffers.take_over(target)
        if place < len(args):
            return (*args[:place], traced, *args[place + 1 :]), kwargs
        return args, kwargs | {"out": traced}

    def _current(self, value: Any) -> Any:
        """As `plain`, but also for the arrays in a container that is itself watched."""
        value = plain(value)
        return plain(value, self.unwrap) if self.buffers.memories else value

    def _following(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The arguments, with the user's functions among them made to run on proxies too."""

        def follow(value: Any) -> Any:
            function = value.func if type(value) is partial else value.__func__ if type(value) is MethodType else value
            return self(value) if self.enters(function) or self.enters(type(function).__call__) else value

        return tuple(map(follow, args)), {name: follow(value) for name, value in kwargs.items()}

    def _with_lists(self, function: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """NumPy does not look inside a list for a hook."""
        if _is_arithmetic(function, args):
            return function(*map(_as_array, args))
        is_ufunc = np.ufunc in (type(function), type(owner))
        if not is_ufunc and (type(function) is not type(np.sum) or function not in IMPLEMENTATIONS):
            return function(*args, **kwargs)
        if function not in OF_ARRAYS:
            args = tuple(map(_as_array, args))
        return function(*args, **kwargs) if is_ufunc else self.traced.__array_function__(function, (), args, kwargs)

    def _super(self, *args: Any) -> Any:
        frame = sys._getframe(1)
        return self.wrap(
            super(*plain(args or (frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]])))
        )


def _of_data(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result, unless a callback of the function holds a parameter."""
    if find_traced(result := function(*args, **kwargs)) is not None:
        raise NotImplementedError
    return result


def _as_array(value: Any) -> Any:
    return conversions.as_array(value) if type(value) in (list, tuple) and find_traced(value) is not None else value


def _is_arithmetic(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether it is an operator on a plain array, beside which a list stands for another."""
    is_operator = getattr(function, "__module__", None) == "_operator" and not function.__name__.endswith("item")
    return is_operator and np.ndarray in map(type, map(held, args[:1] if function in IN_PLACE else args))


def _is_foreign(function: Any) -> bool:
    """Whether it is no operator, and belongs to none of Python, NumPy and this library."""
    ours = ("builtins.", "math.", "cmath.", "functools.", "numpy.", "mcmc_infer.")
    is_operator = getattr(function, "__module__", None) == "_operator"
    return not (is_operator or type(function) is np.ufunc or advice.public_name(function).startswith(ours))


def _is_view(array: Any, key: Any) -> bool:
    kinds = [type(item) for item in (key if type(key) is tuple else (key,))]
    return set(kinds) <= {slice, int} and kinds.count(int) < array.ndim and find_traced(key) is None


def _writes(function: Any) -> bool:
    if type(function) is partial:
        return function.func is _method and function.args == ("fill",)
    return type(function) in (BuiltinFunctionType, type(np.sum)) and function in WRITING


def _method(name: str, array: Any, *args: Any, **kwargs: Any) -> Any:
    """A method of a plain array."""
    traced = find_traced((args, tuple(kwargs.values())))
    if traced is not None and name == "dot":  # either may be complex
        return np.dot(array, *map(_as_array, args), **kwargs)
    return getattr(array if traced is None else traced.lift(array), name)(*args, **kwargs)


def _holds_parameter(holder: Any) -> bool:
    """Whether an object has one in a tuple or a dictionary, as a frozen distribution has its arguments."""
    members = () if type(holder) is ModuleType else getattr(holder, "__dict__", {}).values()
    return find_traced([list(x.values()) if type(x) is dict else x for x in members]) is not None


def _stand_in(function: Any, owner: Any, args: tuple[Any, ...]) -> Any:
    """A method's stand-in is registered under any of its object's classes, and takes the object first."""
    if owner is operator.add.__self__:  # type: ignore[attr-defined]
        return next(filter(None, (_of_class(operand, f"__{function.__name__}__") for operand in args)), None)
    if owner is not None and type(owner) is not ModuleType:
        return (found := _of_class(owner, function.__name__)) and partial(found, owner)
    if found := _of_class(function, "__call__"):
        return partial(found, function)
    return IMPLEMENTATIONS.get(advice.public_name(function))


def _of_class(instance: Any, method: str) -> Any:
    names = (f"{advice.public_name(kind)}.{method}" for kind in type(instance).__mro__)
    return next(filter(None, map(IMPLEMENTATIONS.get, names)), None)
