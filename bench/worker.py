"""Runs cases in a child process, so that a crash, a hang or a dead CUDA context costs one row."""

import gc
import multiprocessing
import os
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

import torch

from bench.case import Case
from bench.measure import Outcome, Row, Settings, measure


class Worker:
    """A child process that starts on first use, and again after it is lost."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings = settings
        self._timeout = timeout
        self._child: tuple[BaseProcess, Connection] | None = None

    def measure(self, case: Case) -> Row:
        self.send(case, self._settings)
        return self.receive()

    def send(self, case: Case, settings: Settings) -> None:
        """Starts on a case without waiting for it."""
        _, connection = self._child or self._start(case.device)
        with suppress(ConnectionError):  # receive() reports a process that has ended.
            connection.send((case, settings))

    def receive(self) -> Row:
        assert self._child is not None
        process, connection = self._child
        try:
            if not connection.poll(self._timeout):
                return self._lose(f"no result within {self._timeout:g} s")
            reply: tuple[Row, bool] = connection.recv()
        except (EOFError, ConnectionError):
            process.join()
            return self._lose(f"the process ended with status {process.exitcode}")
        row, device_works = reply
        if not device_works:
            self.close()
        return row

    def close(self) -> None:
        if self._child:
            process, connection = self._child
            process.kill()
            process.join()
            connection.close()
            self._child = None

    def _start(self, device: str) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, device))
        process.start()
        theirs.close()
        self._child = (process, ours)
        return self._child

    def _lose(self, reason: str) -> Row:
        self.close()
        return Row(Outcome("kops", failure=reason))


def rehearse(workers: dict[Case, Worker]) -> None:
    """Runs the cases all at once and drops the results, so that their peers compile side by side.

    Nothing is tuned, since the cases disturb each other's times.
    """
    for case, worker in workers.items():
        worker.send(case, Settings(tune=False, quick=True))
    for worker in workers.values():
        worker.receive()


def _serve(connection: Connection, device: str) -> None:
    _configure_torch(device)
    # Collect only between cases: a collection could stall a sample, or free a graph mid-capture.
    gc.disable()
    gc.freeze()
    while True:
        row = measure(*connection.recv())
        connection.send((row, _device_works(device)))
        gc.collect()


def _configure_torch(device: str) -> None:
    # A peer compiles a kernel or two, which takes less time than starting a pool of compilers.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    # kops always sums in f32, so its peers must too.
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    if device == "cuda":
        # The default stream cannot be captured, and libraries warm up for each stream anew.
        torch.cuda.set_stream(torch.cuda.Stream())


def _device_works(device: str) -> bool:
    """False after a bad address, which ends the context, or a capture that was left open."""
    try:
        return bool(torch.rand(1, device=device) < 1)
    except RuntimeError:
        return False
