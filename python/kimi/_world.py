"""For a model that is split among processes. In one process, none of this is needed."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import _abi as abi
from . import _convert as convert
from ._errors import FailedPreconditionError
from ._functions import lib

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True)
class World:
    """The processes that hold a model together, and which of them this is.

    Rank 0 gives it to Model(), and uses the model as ever. Each of the others gives it to follow().
    """

    rank: int = 0
    size: int = 1
    nccl_id: str | None = None
    """None: the ranks are MPI's, as join_mpi() gives them. Otherwise each has a GPU, and they meet
    through NCCL alone: this is what new_nccl_id() gave rank 0. It serves one model."""


class MpiWorld(World):
    """What join_mpi() gives. As a context manager, it ends with leave_mpi().

    After an exception it does not, as that would wait for ranks that may be waiting for this one.
    The launcher ends them when this process exits.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            leave_mpi()


# Whatever keeps a model open in C keeps its handle too, so these show whether MPI is in use.
_mpi_models: weakref.WeakValueDictionary[int, abi.kimi_model] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def model_handle(options: abi.kimi_model_options) -> Iterator[abi.kimi_model]:
    """One to fill. If it is for MPI, it holds back leave_mpi() meanwhile, and then until freed."""
    model = abi.kimi_model()
    if options.world_size > 1 and not options.nccl_id:
        _mpi_models[id(model)] = model
    try:
        yield model
    finally:
        if not model:
            _mpi_models.pop(id(model), None)


def join_mpi() -> MpiWorld:
    """Loads MPI, and starts it unless the application has, as importing mpi4py.MPI does.

    Raises UnsupportedError if libkimi was built without MPI. Ctrl-C does not stop it. An MPI
    library may itself print, or end the process, if it cannot start.
    """
    rank, size = ctypes.c_uint64(), ctypes.c_uint64()
    lib.kimi_mpi_join(rank, size)
    return MpiWorld(rank.value, size.value)


def leave_mpi() -> None:
    """Ends MPI for good if join_mpi() started it, as launchers expect. Call it on the same thread.

    It waits for the other ranks, and Ctrl-C does not stop it; so it does nothing if one has been
    lost. Raises FailedPreconditionError while a model still uses MPI.
    """
    if _mpi_models:
        gc.collect()
    if _mpi_models:
        raise FailedPreconditionError(
            "a model still uses MPI; first close or drop it, and its sessions, generations, "
            "replies and logits"
        )
    lib.kimi_mpi_leave()


def new_nccl_id() -> str:
    """Text for World.nccl_id, which the application's own launcher carries to the other ranks."""
    return convert.take_text(lib.kimi_nccl_id_create)
