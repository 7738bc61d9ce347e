"""What one run of the simulator counted."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(slots=True)
class Outcome:
    faults: int = 0
    repairs: int = 0
    planned_gpu_hours: float = 0
    useful_gpu_hours: float = 0
    gpu_hours_out: float = 0
    hours_to_return: list[float] = field(default_factory=list)
    still_out: int = 0  # faults whose node was not back at the end
    pages: int = 0
    night_pages: int = 0
    tickets: int = 0
    approvals: int = 0
    by_hand: int = 0
    breaker_trips: int = 0
    job_stops: int = 0
    actions: Counter[str] = field(default_factory=Counter)
    jobs: Counter[int] = field(default_factory=Counter)  # by GPUs
    jobs_hit: Counter[int] = field(default_factory=Counter)
