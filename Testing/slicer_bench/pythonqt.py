"""PyQt5 objects behind the rules of PythonQt, the binding that Slicer uses."""

import inspect
import sys
import weakref
from configparser import ConfigParser
from functools import cache
from pathlib import Path

from PyQt5 import QtCore, sip

_MEMBERS = ConfigParser()
_MEMBERS.read(Path(__file__).with_name("widget_members.ini"))
_wrappers = weakref.WeakValueDictionary()
_PYQT_ONLY = {"pyqtConfigure", "findChildren", "sender"}

# Where PythonQt's method differs from PyQt's: {(Qt class name, method name): function}.
REPLACED = {}


class StandIn:
    """Mixin for an imitation of a C++ class that PyQt lacks. Only the members listed for the real class get through.

    They are listed in widget_members.ini, or in a class attribute `members` with the same keys. A property is a plain
    attribute or Python property; `self.emit(signature, *args)` sends a signal.
    """

    members = None

    @classmethod
    def listed(cls, kind):
        return (cls.members or _MEMBERS[cls.__name__]).get(kind, "").split()

    def emit(self, signature, *args):
        assert signature in self.listed("signals"), signature
        if not self.signalsBlocked():
            for connected, _, slot in list(_connections(self)):
                if connected == signature:
                    slot(*args)

    def __getattr__(self, name):
        """Setters for the properties in a .ui file. Module code cannot reach them."""
        target = name[3:4].lower() + name[4:]
        if name.startswith("set") and target in self.listed("properties"):
            return lambda value: setattr(self, target, value)
        raise AttributeError(f"The stand-in for {type(self).__name__} has no '{name}'")


def unwrap(value):
    if isinstance(value, Wrapper):
        return value._alive()
    if isinstance(value, WrapperType):
        return value._raw_class
    if type(value) in (list, tuple):
        return [unwrap(item) for item in value]
    return value


def wrap(value):
    if type(value) in (list, tuple):
        return tuple(wrap(item) for item in value)
    if not isinstance(value, sip.simplewrapper) or hasattr(value, "__int__"):  # flags behave as integers
        return value
    wrapper = _wrappers.get(id(value))
    if wrapper is None:
        wrapper = object.__new__(wrapper_class(getattr(type(value), "_shell_of", type(value))))
        wrapper._adopt(value)
    return wrapper


def _callable(function, name):
    def call(*args, **keywords):
        if keywords:
            raise TypeError(f"{name}() takes no keyword arguments under PythonQt")
        return wrap(function(*map(unwrap, args)))

    return call


def _replacement(raw_class, name):
    return next((REPLACED[c.__name__, name] for c in raw_class.__mro__ if (c.__name__, name) in REPLACED), None)


def _qt_class(raw_class):
    return next(c for c in raw_class.__mro__ if c.__module__.startswith("PyQt5"))


def _connections(raw):
    return raw.__dict__.setdefault("_connections", [])


def _slot(function, count):
    """`function` as PythonQt calls it: with as many arguments as it declares, and its exceptions only reported."""
    if inspect.isfunction(function) or inspect.ismethod(function):
        code = function.__code__
        if not code.co_flags & inspect.CO_VARARGS:
            count = min(count, code.co_argcount - inspect.ismethod(function))

    def slot(*args):
        try:
            function(*map(wrap, args[:count]))
        except Exception:
            sys.excepthook(*sys.exc_info())

    return slot


def _signals(raw):
    meta = _qt_class(type(raw)).staticMetaObject
    methods = [meta.method(i) for i in range(meta.methodCount())]
    own = type(raw).listed("signals") if isinstance(raw, StandIn) else []
    return own + [bytes(m.methodSignature()).decode() for m in methods if m.methodType() == QtCore.QMetaMethod.Signal]


def _connect(raw, signature, function):
    signature = bytes(QtCore.QMetaObject.normalizedSignature(signature)).decode()
    if signature not in _signals(raw):
        raise ValueError(f"{type(raw).__name__} has no signal {signature}")
    if not callable(function):
        raise TypeError(f"{function!r} is not callable")
    name, types = signature[:-1].split("(")
    types = tuple(filter(None, types.split(",")))
    slot = _slot(function, len(types))
    if not (isinstance(raw, StandIn) and signature in raw.listed("signals")):
        signal = getattr(raw, name)
        try:
            signal = signal[types]
        except (KeyError, TypeError):  # PyQt has no overload of its own for a signal with default arguments
            signal = getattr(raw, name)
        signal.connect(slot)
        slot.signal = signal
    _connections(raw).append((signature, function, slot))
    return True


def _disconnect(raw, signature, function=None):
    found = [c for c in _connections(raw) if c[0] == signature and function in (None, c[1])]
    for connection in found:
        _connections(raw).remove(connection)
        if hasattr(connection[2], "signal"):
            connection[2].signal.disconnect(connection[2])
    return bool(found)


class _Signal:
    """`button.clicked`. Refused where overloads make it a guess which signal is meant."""

    def __init__(self, raw, signatures):
        self._raw, self._signature = raw, max(signatures, key=len)
        if not all(self._signature.startswith(s[:-1]) for s in signatures):
            raise AttributeError(f"Connect by signature: one of {signatures}")

    def connect(self, function):
        return _connect(self._raw, self._signature, function)

    def disconnect(self, function=None):
        return _disconnect(self._raw, self._signature, function)


def _qt_property(raw, name):
    if not isinstance(raw, QtCore.QObject) or (isinstance(raw, QtCore.QTimer) and name == "singleShot"):
        return None
    meta = _qt_class(type(raw)).staticMetaObject
    index = meta.indexOfProperty("objectName" if name == "name" else name)
    return meta.property(index) if index >= 0 else None


class WrapperType(type):
    def __getattr__(cls, name):
        """Enum values, static functions, and base methods called as `qt.QWidget.paintEvent(self, event)`."""
        if name.startswith("_"):
            raise AttributeError(name)
        member = _replacement(cls._raw_class, name) or getattr(cls._raw_class, name)
        if isinstance(member, int):
            return member
        if isinstance(member, type):
            return wrapper_class(member) if issubclass(member, sip.simplewrapper) else member
        return _callable(member, name)


class Wrapper(metaclass=WrapperType):
    _raw_class = None

    def __init__(self, *args):
        raw_class = self._raw_class
        if self._is_subclass():
            raw_class = _shell_class(type(self))
        self._adopt(raw_class(*map(unwrap, args)))
        if self._is_subclass():
            self._raw._python_self = self

    def _is_subclass(self):
        return "_raw_class" not in vars(type(self))

    def _adopt(self, raw):
        self.__dict__["_raw"] = raw
        _wrappers[id(raw)] = self

    def _alive(self):
        if sip.isdeleted(self._raw):
            raise ValueError(f"Trying to use a destroyed {type(self).__name__} object")
        return self._raw

    def __getattr__(self, name):
        if name.startswith("_") or name in _PYQT_ONLY:
            raise AttributeError(f"{type(self).__name__} has no attribute named '{name}'")
        raw = self._alive()
        if isinstance(raw, StandIn):
            if name in raw.listed("properties") + raw.listed("read_only"):
                return wrap(getattr(raw, name))
            if name in raw.listed("methods"):
                return _callable(getattr(raw, name), name)
            if isinstance(getattr(type(raw), name, None), int) and name[0].isupper():
                return getattr(raw, name)
        if found := _qt_property(raw, name):
            return wrap(raw.property(found.name()))
        if isinstance(raw, QtCore.QObject):
            if name in ("connect", "disconnect"):
                return lambda *args: (_connect if name == "connect" else _disconnect)(raw, *args)
            if name == "className":
                return lambda: self._raw_class.__name__
            if name == "delete":
                return lambda: sip.delete(raw)
            if signatures := [s for s in _signals(raw) if s.startswith(name + "(")]:
                return _Signal(raw, signatures)
        if replaced := _replacement(type(raw), name):
            return _callable(lambda *args: replaced(raw, *args), name)
        if not hasattr(_qt_class(type(raw)), name):
            raise AttributeError(f"{type(self).__name__} has no attribute named '{name}'")
        member = getattr(raw, name)
        return _callable(member, name) if callable(member) else wrap(member)

    def __setattr__(self, name, value):
        raw = self._alive() if "_raw" in self.__dict__ else None
        found = _qt_property(raw, name)
        if isinstance(raw, StandIn) and name in raw.listed("properties"):
            getattr(raw, name)  # a property that the stand-in does not imitate must not pass in silence
            setattr(raw, name, unwrap(value))
        elif found and found.isWritable():
            if found.typeName() == "QString" and not isinstance(value, str):
                raise TypeError(f"Property '{name}' takes a str, not {value!r}")
            if not raw.setProperty(found.name(), unwrap(value)):
                raise AttributeError(f"Property '{name}' of type {found.typeName()} does not accept {value!r}")
        elif found or (isinstance(raw, StandIn) and name in raw.listed("read_only")):
            raise AttributeError(f"Property '{name}' of {type(self).__name__} object is not writable")
        elif self._is_subclass() and not hasattr(self._raw_class, name):
            object.__setattr__(self, name, value)
        else:
            raise AttributeError(f"'{name}' is not a property of {type(self).__name__}, and cannot be set")

    def __eq__(self, other):
        return isinstance(other, Wrapper) and self._raw == other._raw

    def __hash__(self):
        return id(self._raw)

    def __bool__(self):
        return not sip.isdeleted(self._raw)


@cache
def wrapper_class(raw_class):
    base = next((c for c in raw_class.__bases__ if issubclass(c, sip.simplewrapper)), None)
    return WrapperType(raw_class.__name__, (wrapper_class(base) if base else Wrapper,), {"_raw_class": raw_class})


@cache
def _shell_class(subclass):
    """The PyQt class that passes virtual calls, such as paintEvent, on to a Python subclass of a wrapper."""

    def forward(name):
        def virtual(raw, *args):
            return unwrap(getattr(raw._python_self, name)(*map(wrap, args)))

        return virtual

    raw_class = subclass._raw_class
    own = [name for c in subclass.__mro__ if "_raw_class" not in vars(c) for name in vars(c) if name[0] != "_"]
    virtuals = {name: forward(name) for name in own if hasattr(raw_class, name)}
    return type(raw_class.__name__, (raw_class,), {**virtuals, "_shell_of": raw_class})


def _single_shot(milliseconds, function):
    QtCore.QTimer.singleShot(milliseconds, _slot(function, 0))


REPLACED["QTimer", "singleShot"] = _single_shot
