"""Checks and times one case."""

import tempfile
from dataclasses import dataclass, field
from functools import partial

import kops
from bench import timing
from bench.accuracy import tensors_of
from bench.case import Case, Contender, Inputs
from kops._timing import QUICK, THOROUGH, Effort, median_seconds

FALLBACK_KERNEL = "generic"


@dataclass(frozen=True)
class Settings:
    tune: bool = False
    untuned: bool = False
    all_peers: bool = False
    candidates: bool = False
    generic: bool = False
    quick: bool = False
    rounds: int | None = None
    """The most rounds, in place of the effort's own."""
    cache: str | None = None
    """A directory in which each case gets an empty tuning cache."""

    def effort(self) -> Effort:
        effort = QUICK if self.quick else THOROUGH
        return effort._replace(max_rounds=self.rounds or effort.max_rounds)


@dataclass
class Outcome:
    """How one contender fared. A wrong result has both a time and a failure."""

    name: str
    seconds: float | None = None
    failure: str | None = None
    alternative: bool = False

    def fail(self, error: Exception) -> None:
        """Keeps the first failure, since later ones tend to follow from it."""
        first_line = str(error).strip().partition("\n")[0]
        self.failure = self.failure or f"{type(error).__name__}: {first_line}"


@dataclass(frozen=True)
class Growth:
    """How many times larger a case is than its smaller self."""

    work: float
    """The arithmetic, or the bytes of work that only memory limits."""
    tensors: float
    workspace: float


@dataclass
class Row:
    kops: Outcome = field(default_factory=lambda: Outcome("kops"))
    kernel: str = ""
    peers: list[Outcome] = field(default_factory=list)
    candidates: list[Outcome] = field(default_factory=list)
    untuned: Outcome | None = None
    extra_bytes: int | None = None
    """The call's workspace and results, for a case about memory."""
    scratch_bytes: int | None = None
    """The call's workspace, tuned or not, whichever is larger."""
    untuned_kernel: str = ""
    tuning_seconds: float | None = None
    growth: Growth | None = None

    def variants(self) -> list[Outcome]:
        """The other ways in which kops ran."""
        if self.untuned is None or self.untuned is self.kops:
            return self.candidates
        return [self.untuned, *self.candidates]

    def failures(self) -> list[Outcome]:
        return [each for each in (self.kops, *self.peers, *self.variants()) if each.failure]

    def untuned_slowdown(self) -> float | None:
        """The untuned call's time over the tuned one's."""
        if self.untuned and self.untuned.seconds and self.kops.seconds:
            return self.untuned.seconds / self.kops.seconds
        return None

    def first_peer(self) -> list[Outcome]:
        """The first peer in each of its settings."""
        return self.peers[:1] + [peer for peer in self.peers if peer.alternative]

    def ratio(self, outcome: Outcome) -> float | None:
        """How many times faster `outcome` is than the first peer at its best, for equal work."""
        peer_seconds = min((peer.seconds for peer in self.first_peer() if peer.seconds), default=0)
        if self.growth:
            peer_seconds *= self.growth.work
        return peer_seconds / outcome.seconds if peer_seconds and outcome.seconds else None


class Race:
    """The contenders of one case, on the same inputs."""

    def __init__(self, case: Case, effort: Effort) -> None:
        self._case = case
        self._effort = effort
        self._input_sets = timing.make_input_sets(case)
        self._expected = case.expected(self._input_sets[0])
        self._entrants: list[tuple[Outcome, timing.Timer]] = []

    @property
    def inputs(self) -> Inputs:
        return self._input_sets[0]

    def enter(self, contender: Contender) -> Outcome:
        """Warms the contender up and checks its result. `run` fills in its time."""
        outcome = Outcome(contender.name, alternative=contender.alternative)
        try:
            timer = timing.make_timer(self._case, contender, self._input_sets, self._effort)
            if not contender.yardstick:
                expected = contender.expected(self.inputs) if contender.expected else self._expected
                outcome.failure = expected.mismatch(timer.fresh_result())
            self._entrants.append((outcome, timer))
        except Exception as error:  # One contender's fault must not hide the others' results.
            outcome.fail(error)
        return outcome

    def run(self) -> None:
        if not self._entrants:
            return
        medians = median_seconds([timer for _, timer in self._entrants], self._effort)
        for (outcome, _), seconds in zip(self._entrants, medians, strict=True):
            outcome.seconds = seconds


def measure(case: Case, settings: Settings) -> Row:
    row = Row()
    try:
        _fill_row(row, case, settings)
    except Exception as error:  # The row keeps what was learnt before the fault.
        row.kops.fail(error)
    return row


def _fill_row(row: Row, case: Case, settings: Settings) -> None:
    if settings.cache:  # Or a case could inherit the choice of a size near its own.
        kops.set_cache_dir(tempfile.mkdtemp(dir=settings.cache))
    race = Race(case, settings.effort())
    peers = [peer for peer in case.peers() if settings.all_peers or not peer.optional]
    row.peers = [race.enter(peer) for peer in peers]
    if smaller := case.smaller():
        _enter_both_sizes(row, race, case, smaller)
    elif case.chooses_kernel():
        _enter_kernels(row, race, case, settings)
    else:
        row.kops = race.enter(Contender("kops", case.run_kops))
    race.run()


def _enter_both_sizes(row: Row, race: Race, case: Case, smaller: Case) -> None:
    untuned = partial(kops.options, tune="off")
    inputs = smaller.make_inputs()
    peer = Contender(
        smaller.name(),
        smaller.run_kops,
        untuned,
        prepare=lambda _: inputs,
        expected=lambda _: smaller.expected(inputs),
    )
    row.peers = [race.enter(peer)]
    row.kops = race.enter(Contender("kops", case.run_kops, untuned))
    with untuned():
        small = kops.explain(smaller.run_kops, *inputs)
        large = kops.explain(case.run_kops, *race.inputs)
    row.kernel, row.scratch_bytes = large.kernel, large.workspace_size
    tensors = case.bytes_moved() / smaller.bytes_moved()
    row.growth = Growth(
        work=case.flops() / smaller.flops() if case.flops() else tensors,
        tensors=tensors,
        workspace=max(large.workspace_size, 1) / max(small.workspace_size, 1),
    )


def _enter_kernels(row: Row, race: Race, case: Case, settings: Settings) -> None:
    untuned = partial(kops.options, tune="off", kernel=case.kernel)
    tunes = settings.tune and not case.tokens
    options = partial(untuned, tune="on") if tunes else untuned
    with untuned():
        first_guess = kops.explain(case.run_kops, *race.inputs)
    if tunes and not case.kernel:
        row.tuning_seconds = _tune(case, race.inputs)

    row.kops = race.enter(Contender("kops", case.run_kops, options))
    with options():
        report = kops.explain(case.run_kops, *race.inputs)
        if case.tokens:
            results = tensors_of(case.run_kops(*race.inputs))
            row.extra_bytes = report.workspace_size + sum(tensor.nbytes for tensor in results)
    row.kernel, row.untuned_kernel = report.kernel, first_guess.kernel
    row.scratch_bytes = max(report.workspace_size, first_guess.workspace_size)
    _check_scratch(row.kops, row.scratch_bytes, case.scratch_limit())

    if settings.untuned and tunes:
        # Timing one kernel twice would only measure noise.
        same = row.untuned_kernel == row.kernel
        row.untuned = row.kops if same else race.enter(Contender("untuned", case.run_kops, untuned))
    for name in report.candidates if settings.candidates and not case.tokens else ():
        if _is_wanted(name.partition(":")[0], case, settings):
            forced = Contender(name, case.run_kops, partial(kops.options, kernel=name))
            row.candidates.append(race.enter(forced))


def _tune(case: Case, inputs: Inputs) -> float:
    """The seconds of the call that tunes, after an untuned one has loaded the libraries."""
    with kops.options(tune="off"):
        case.run_kops(*inputs)
    with kops.options(tune="on"):
        return timing.wall_seconds(partial(case.run_kops, *inputs), case.device)


def _check_scratch(outcome: Outcome, size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        outcome.failure = outcome.failure or f"{size} bytes of scratch pass the limit of {limit}"


def _is_wanted(kernel: str, case: Case, settings: Settings) -> bool:
    if case.kernel:
        return kernel == case.kernel
    return settings.generic or kernel != FALLBACK_KERNEL
