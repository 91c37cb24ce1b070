"""`@transactional` and `with transaction()`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, Unpack, overload

from txkit.transactions.scope import Scope, current_scope, scope_listeners
from txkit.transactions.settings import Attributes, Settings

T = TypeVar("T", bound=Callable[..., Any])

SETTINGS = "__transactional__"  # on a decorated function or class
FROM_CLASS = "__transactional_from_class__"  # on a method that has its class's settings
BEHIND_PROXY = "__behind_proxy__"  # on a @service class

method_names: set[str] = set()  # lets the trace spot an override that lost its decorator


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
        if isinstance(target, type):
            return _decorate_class(target, settings)
        if isinstance(target, staticmethod | classmethod):
            return type(target)(_decorate_function(target.__func__, settings))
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
        self.settings = Settings(*ordered, **attributes)

    def __enter__(self) -> None:
        Scope("with transaction()", self.settings)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        scope = current_scope()
        assert scope is not None, "a transaction ends in the thread and task that began it"
        scope.leave(error)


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
            # The proxy calls the bare function, so this call came some other way.
            note_bypass(function, name)
            return function(*args, **kwargs)
        scope = Scope(name, settings, receiver)
        try:
            result = function(*args, **kwargs)
            scope.leave(None)  # in here, so that Ctrl-C just before it still ends the scope
        except BaseException as error:
            scope.leave(error)
            raise
        return result

    return in_scope


def note_bypass(function: Callable[..., Any], name: str) -> None:
    trap = "private" if function.__name__.startswith("_") else "self_invocation"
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

    def init_subclass(subclass: type, /, **options: Any) -> None:
        parent: Any = super(cls, subclass)
        (own_hook.__get__(None, subclass) if own_hook else parent.__init_subclass__)(**options)
        _decorate_methods(subclass)

    cls.__init_subclass__ = classmethod(init_subclass)  # type: ignore[method-assign, assignment]
    return cls


def _decorate_methods(cls: type) -> None:
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            if getattr(method, FROM_CLASS, False):  # a parent's settings, which these replace
                method = method.__wrapped__  # type: ignore[attr-defined]
            if not hasattr(method, SETTINGS):
                wrapper = _decorate_function(method, getattr(cls, SETTINGS))
                setattr(wrapper, FROM_CLASS, True)
                setattr(cls, name, wrapper)
