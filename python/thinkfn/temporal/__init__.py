"""Functions, maps and agents on many machines, scheduled by Temporal. It needs `pip install 'thinkfn[temporal]'`."""

try:
    import temporalio as _temporalio  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("thinkfn.temporal needs Temporal's SDK: pip install 'thinkfn[temporal]'") from error

from ._handles import DurableError, DurableRun, Handle, MapHandle
from ._registry import Registry
from ._runtime import Runtime
from ._worker import Worker

__all__ = ["DurableError", "DurableRun", "Handle", "MapHandle", "Registry", "Runtime", "Worker"]
