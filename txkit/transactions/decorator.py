"""`@transactional` and `with transaction()`."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, NoReturn, TypeVar, Unpack, overload

from txkit.transactions.scope import Scope, current_scope, runner, scope_listeners
from txkit.transactions.settings import Attributes, Settings

T = TypeVar("T", bound=Callable[..., Any])

SETTINGS = "__transactional__"  # on a decorated function or class
FROM_CLASS = "__transactional_from_class__"  # on a method that has its class's settings
BEHIND_PROXY = "__behind_proxy__"  # on a @service class

method_names: set[str] = set()  # lets the trace spot an override that lost its decorator

# The object and the method that a proxy is calling, if other decorators stand in between.
proxy_call: ContextVar[tuple[object, str] | None] = ContextVar("proxy_call", default=None)


@overload
def transactional(target: T, /) -> T: ...
@overload
def transactional(**attributes: Unpack[Attributes]) -> Callable[[T], T]: ...
def transactional(target: Any = None, /, **attributes: Unpack[Attributes]) -> Any:
    """Run a function, a method, or each public method of a class, in a transaction.

    The attributes are Spring's: propagation, isolation, read_only, timeout (in seconds),
    rollback_for and no_rollback_for.
    """
    settings = Settings(**attributes)

    def decorate(target: Any) -> Any:
        if isinstance(target, type) and issubclass(target, BaseException):
            raise TypeError(
                f"Name the rule for {target.__name__}: "
                "@transactional(rollback_for=...) or @transactional(no_rollback_for=...)."
            )
        if isinstance(target, type):
            return _decorate_class(target, settings)
        if isinstance(target, staticmethod | classmethod):
            return type(target)(_decorate_function(target.__func__, settings))
        if isinstance(target, property):
            raise TypeError("Write @transactional below @property, next to the function.")
        if not callable(target):
            raise TypeError(
                f"@transactional goes on a function or a class, not on {target!r}. "
                "Name its attributes, as in @transactional(propagation=...)."
            )
        return _decorate_function(target, settings)

    return decorate if target is None else decorate(target)


class transaction:
    """`with transaction(...):` is @transactional for a block, with the same attributes."""

    def __init__(self, *ordered: Any, **attributes: Unpack[Attributes]) -> None:
        if ordered and callable(ordered[0]):
            self(ordered[0])
        self.settings = Settings(*ordered, **attributes)
        self._open: list[Scope] = []  # it may be entered again, and by several threads

    def __call__(self, target: object) -> NoReturn:
        raise TypeError("transaction() is for a `with` block. The decorator is @transactional.")

    def __enter__(self) -> None:
        self._open.append(Scope("with transaction()", self.settings))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        scope = current_scope()
        if scope is not None and scope in self._open:
            self._open.remove(scope)
            scope.leave(error)
        else:
            own = [each for each in self._open if each.owner is runner()]
            scope = (own or self._open)[-1]
            self._open.remove(scope)
            scope.leave_out_of_turn(error)


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__qualname__", type(function).__name__)).rpartition("<locals>.")[
        2
    ]


def wrap(
    function: Callable[..., Any], name: str, settings: Settings, is_method: bool = False
) -> Any:
    """This is the whole trick: enter a scope, call the function, leave the scope."""

    @wraps(function)
    def in_scope(*args: Any, **kwargs: Any) -> Any:
        receiver = args[0] if is_method and args else None
        if receiver is not None and getattr(type(receiver), BEHIND_PROXY, False):
            return behind_proxy(*args, **kwargs)
        scope = Scope(name, settings, receiver)
        try:
            result = function(*args, **kwargs)
            scope.leave(None)  # in here, so that Ctrl-C just before it still ends the scope
        except BaseException as error:
            scope.leave(error)
            raise
        return result

    def behind_proxy(*args: Any, **kwargs: Any) -> Any:
        call = proxy_call.get()
        if call is None or call[0] is not args[0] or call[1] != function.__name__:
            note_bypass(function, name)
            return function(*args, **kwargs)
        token = proxy_call.set(None)  # what the method calls on self does not come by the proxy
        try:
            with Scope(name, settings):
                return function(*args, **kwargs)
        finally:
            proxy_call.reset(token)

    return in_scope


def is_public(name: str) -> bool:
    return name == "__call__" or not name.startswith("_")


def note_bypass(function: Callable[..., Any], name: str) -> None:
    trap = "self_invocation" if is_public(function.__name__) else "private"
    for listener in scope_listeners():
        listener.noted(trap, name)


def _decorate_function(function: Callable[..., Any], settings: Settings) -> Any:
    name = name_of(function)
    bare = inspect.unwrap(function)
    deferring = (
        inspect.isgeneratorfunction,
        inspect.iscoroutinefunction,
        inspect.isasyncgenfunction,
    )
    if any(defers(each) for defers in deferring for each in (function, bare)):
        raise TypeError(
            f"{name} is a generator or async function: its body runs only after the call has "
            "returned, when the transaction is over. Decorate a plain function."
        )
    is_method = "." in name and inspect.isfunction(function)
    wrapper = wrap(function, name, settings, is_method)
    setattr(wrapper, SETTINGS, settings)
    if is_method:
        method_names.add(function.__name__)
    return wrapper


def _decorate_class(cls: type, settings: Settings) -> type:
    """As in Spring, the settings reach subclasses, but not methods inherited from a parent."""
    setattr(cls, SETTINGS, settings)
    _decorate_methods(cls)
    own_hook = vars(cls).get("__init_subclass__")
    if getattr(own_hook, "__module__", None) == __name__:  # the class is decorated again
        return cls

    def init_subclass(subclass: type, /, **options: Any) -> None:
        # Not always cls: @dataclass(slots=True) replaces a class by a copy.
        owner = next(c for c in subclass.__mro__ if vars(c).get("__init_subclass__") is hook)
        parent: Any = super(owner, subclass)
        (own_hook.__get__(None, subclass) if own_hook else parent.__init_subclass__)(**options)
        _decorate_methods(subclass)

    hook: Any = classmethod(init_subclass)
    cls.__init_subclass__ = hook  # type: ignore[method-assign]
    return cls


def _decorate_methods(cls: type) -> None:
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and is_public(name):
            if getattr(method, FROM_CLASS, False):  # a parent's settings, which these replace
                method = method.__wrapped__  # type: ignore[attr-defined]
            if not hasattr(method, SETTINGS):
                wrapper = _decorate_function(method, getattr(cls, SETTINGS))
                setattr(wrapper, FROM_CLASS, True)
                setattr(cls, name, wrapper)
