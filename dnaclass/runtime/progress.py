"""What the current job is doing, for whoever wants to show it."""

from dataclasses import dataclass


@dataclass
class Progress:
    task: str = "Working"
    done: float = 0
    total: float | None = None

    def begin(self, task: str, total: float | None = None) -> None:
        self.task, self.done, self.total = task, 0, total


progress = Progress()
