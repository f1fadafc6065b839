"""What a check finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    task: str
    what: str
    first: str
    second: str

    def __str__(self) -> str:
        return (
            f"{self.task} is not deterministic. {self.what}:\n  first run:  {self.first}\n  second run: {self.second}"
        )
