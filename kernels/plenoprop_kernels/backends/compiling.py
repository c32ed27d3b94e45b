"""A private, compiled copy of the maths for each driver, and the folder that keeps compiled kernels."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import platformdirs

from .. import maths, tables

Function = Callable[..., Any]
SETTING_CACHE = threading.Lock()  # the folder is a global, and a blank one means the working folder


def is_maths(value: object) -> bool:
    return isinstance(value, FunctionType) and value.__module__.startswith(maths.__name__)


class Compiler:
    """Rebuilds functions over namespaces of their own, in which all that they call is compiled for one device."""

    def __init__(self, decorate: Callable[[Function], Any], primitives: Mapping[Function, Any]) -> None:
        self.decorate = decorate
        self.compiled = dict(primitives)

    def rebuild(self, function: Function, **swapped: Function) -> FunctionType:
        """A plain copy of `function`. Each of `swapped` replaces the global of that name."""
        namespace = {**function.__globals__, **swapped}
        for name in function.__code__.co_names:
            value = namespace.get(name)
            if is_maths(value):
                namespace[name] = self.compile(value)  # type: ignore[arg-type]
            elif isinstance(value, type) and value.__module__ == tables.__name__:
                namespace[name] = _as_module(value)
        copy = FunctionType(function.__code__, namespace)
        # The disk cache files a kernel under its name.
        copy.__qualname__ = "_".join([function.__name__, *(item.__name__ for item in swapped.values())])
        return copy

    def compile(self, function: Function) -> Any:
        if function not in self.compiled:
            self.compiled[function] = self.decorate(self.rebuild(function))
        return self.compiled[function]


def _as_module(table: type) -> Any:
    """Both compilers read a module's attributes as constants, but not a class's."""
    module = ModuleType(table.__name__)
    vars(module).update({name: value for name, value in vars(table).items() if name.isupper()})
    return module


@contextmanager
def cached_by_source(config: Any) -> Iterator[None]:
    """Numba checks only the file of a kernel's entry, so the folder is named after every source here."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.py")))
    with SETTING_CACHE:
        previous = config.CACHE_DIR
        root = Path(previous) if previous else platformdirs.user_cache_path("plenoprop")
        config.CACHE_DIR = str(root / "kernels" / hashlib.sha256(sources).hexdigest()[:16])
        try:
            yield
        finally:
            config.CACHE_DIR = previous
