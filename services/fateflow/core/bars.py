"""Progress bars, for a command and for a notebook."""

import sys
from typing import Self

from tqdm.auto import tqdm

SECONDS_BETWEEN_LOG_LINES = 15
SECONDS_BEFORE_A_PASSING_BAR = 1.0
LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {n}/{total}, {elapsed} gone, about {remaining} left"


class Bars:
    """One bar for each stage. A command's stay, and are redrawn rarely in a log. A notebook's are `passing`."""

    def __init__(self, *, shown: bool = True, passing: bool = False) -> None:
        self.shown, self.passing, self.stage = shown, passing, ""
        self._bar: tqdm | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._bar is None or stage != self.stage:
            self.close()
            self.stage = stage
            self._bar = tqdm(
                desc=stage,
                total=total,
                initial=done,  # Work that was resumed must not count towards the speed.
                disable=not self.shown,
                leave=not self.passing,
                delay=SECONDS_BEFORE_A_PASSING_BAR * self.passing,
                mininterval=0.2 if self.passing or sys.stderr.isatty() else SECONDS_BETWEEN_LOG_LINES,
                bar_format=LAYOUT,
            )
        self._bar.total = total
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
