"""Gang-scheduled jobs on whole nodes, and the work that they get done.

The queue never runs dry: each gang runs jobs of one size back to back. While nothing disturbs it, a gang costs no
events, since its progress is a matter of arithmetic. Times are seconds from the start.
"""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from math import ceil, floor
from random import Random

from remediator.analysis.simulate.assumptions import Assumptions


@dataclass(eq=False, slots=True)
class Gang:
    name: str
    gpus: int
    size: int  # in nodes
    done: float  # of the current job, as of `since`
    nodes: dict[str, None] = field(default_factory=dict)
    since: float | None = 0  # from when it makes progress; None while it hangs or waits for nodes
    hung_at: float | None = None
    unhit: bool = False  # its job counts towards the chance of being hit, and has not been


class Gangs:
    def __init__(self, nodes: list[str], assumed: Assumptions, end: float, random: Random) -> None:
        jobs, self._end = assumed.jobs, end
        self._length, self._checkpoint = jobs.length.total_seconds(), jobs.checkpoint.total_seconds()
        self._restart, self._per_node = jobs.restart.total_seconds(), assumed.fleet.gpus_per_node
        self.on: dict[str, Gang] = {}
        self.useful = 0.0  # GPU-seconds
        self.stops = 0
        self.started: Counter[int] = Counter()  # by GPUs: jobs that began early enough to end within the period
        self.hit: Counter[int] = Counter()
        self._free = dict.fromkeys(nodes)
        self.waiting: list[Gang] = []
        self.all: list[Gang] = []
        planned, room = len(nodes) - floor(len(nodes) * assumed.fleet.spares), 0.0
        for gpus, weight in sorted(jobs.sizes.items(), reverse=True):
            # What a size leaves over goes to the next smaller.
            room += planned * weight / sum(jobs.sizes.values())
            size = ceil(gpus / self._per_node)
            while room + 1e-6 >= size:
                room -= size
                self.all.append(Gang(f"gang-{len(self.all)}", gpus, size, random.randrange(int(self._length))))
                self._fill(self.all[-1])

    @property
    def planned_gpus(self) -> int:
        return sum(gang.size for gang in self.all) * self._per_node

    def job_ends(self, gang: Gang, now: float) -> float | None:
        self._advance(gang, now)
        return None if gang.since is None else gang.since + self._length - gang.done

    def next_checkpoint(self, gang: Gang, now: float) -> float | None:
        self._advance(gang, now)
        return None if gang.since is None else gang.since + self._checkpoint - gang.done % self._checkpoint

    def strike(self, gang: Gang, now: float, *, stops: bool) -> None:
        self._advance(gang, now)
        self.hit[gang.gpus] += gang.unhit
        gang.unhit = False
        if stops and gang.hung_at is None:
            self._stop(gang)
            gang.hung_at = now

    def move(self, gang: Gang, off: list[str], now: float, *, between_jobs: bool = False) -> None:
        """Starts it again without these nodes. `schedule` finds it others."""
        self._advance(gang, now)
        for name in off:
            del gang.nodes[name], self.on[name]
        if between_jobs and len(self._free) >= len(off):
            self._fill(gang)
            return
        self._stop(gang, counts=not between_jobs)
        gang.hung_at = None
        if gang not in self.waiting:
            self.waiting.append(gang)

    def offer(self, name: str, usable: bool) -> None:
        """For a node that no gang holds."""
        if usable:
            self._free[name] = None
        else:
            self._free.pop(name, None)

    def schedule(self, now: float, spared: Container[Gang]) -> None:
        """Largest first. Short of spares, a gang takes the nodes of the smallest, which then wait for a repair."""
        self.waiting.sort(key=lambda gang: -gang.size)
        queue, self.waiting = self.waiting, []
        for gang in queue:
            missing = gang.size - len(gang.nodes)
            for victim in reversed(self.all) if len(self._free) < missing else ():
                if victim.size >= gang.size or len(self._free) >= missing:
                    break
                if victim.nodes and victim.since is not None and victim not in spared:
                    self._advance(victim, now)
                    self._stop(victim)
                    self._release(victim)
                    queue.append(victim)
            if len(self._free) >= missing:
                self._fill(gang)
                gang.since = now + self._restart
            else:
                self._release(gang)
                self.waiting.append(gang)

    def close(self) -> None:
        for gang in self.all:
            self._advance(gang, self._end)

    def _fill(self, gang: Gang) -> None:
        while len(gang.nodes) < gang.size:
            name, _ = self._free.popitem()
            gang.nodes[name], self.on[name] = None, gang

    def _release(self, gang: Gang) -> None:
        for name in gang.nodes:
            del self.on[name]
        self._free |= gang.nodes
        gang.nodes = {}

    def _stop(self, gang: Gang, *, counts: bool = True) -> None:
        if gang.since is not None:
            lost = gang.done % self._checkpoint
            self.useful -= lost * gang.size * self._per_node
            self.stops += counts
            gang.done, gang.since = gang.done - lost, None

    def _advance(self, gang: Gang, now: float) -> None:
        if gang.since is None or now <= gang.since:
            return
        self.useful += (now - gang.since) * gang.size * self._per_node
        finished, done = divmod(gang.done + now - gang.since, self._length)
        if finished:
            first_start = gang.since + self._length - gang.done
            in_time = max(0, min(int(finished), floor((self._end - first_start) / self._length)))
            self.started[gang.gpus] += in_time
            gang.unhit = in_time == finished
        gang.done, gang.since = done, now
