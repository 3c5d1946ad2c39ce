"""Runs cases in a child process, so that a crash, a hang or a dead CUDA context costs one row."""

import gc
import multiprocessing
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
        process, connection = self._child or self._start(case.device)
        try:
            connection.send(case)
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
        process = context.Process(target=_serve, args=(theirs, device, self._settings))
        process.start()
        theirs.close()
        self._child = (process, ours)
        return self._child

    def _lose(self, reason: str) -> Row:
        self.close()
        return Row(Outcome("kops", failure=reason))


def _serve(connection: Connection, device: str, settings: Settings) -> None:
    _configure_torch(device)
    # Collect only between cases: a collection could stall a sample, or free a graph mid-capture.
    gc.disable()
    gc.freeze()
    while True:
        row = measure(connection.recv(), settings)
        connection.send((row, _device_works(device)))
        gc.collect()


def _configure_torch(device: str) -> None:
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
