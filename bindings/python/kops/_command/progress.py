"""A progress bar on stderr, under lines of results on stdout."""

import shutil
import sys
import time

_BAR_WIDTH = 20


class Progress:
    """A log is no terminal, so there each line only begins with the count."""

    def __init__(self, total: int) -> None:
        self.done = 0
        self._total = total
        self._start = time.monotonic()
        self._draws = sys.stderr.isatty()

    def begin(self, label: str) -> None:
        if not self._draws:
            return
        bar = ("#" * (_BAR_WIDTH * self.done // self._total)).ljust(_BAR_WIDTH, ".")
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        text = f"[{bar}] {self.done}/{self._total} {minutes}:{seconds:02} {label}"
        print(text[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._draws:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def finish(self, result: str) -> None:
        self.erase()
        self.done += 1
        print(f"[{self.done}/{self._total}] {result}", flush=True)
