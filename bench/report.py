"""Results as a table and as JSON."""

import statistics
from dataclasses import asdict, dataclass, field

from bench import peaks
from bench.case import Case
from bench.measure import Outcome, Row

NAME_WIDTH = 34


@dataclass
class SuiteReport:
    """Prints each row as it arrives, so that a run cut short still shows what it measured."""

    name: str
    peak: peaks.Peak | None
    rows: list[tuple[Case, Row]] = field(default_factory=list)

    def add(self, case: Case, row: Row) -> None:
        if not self.rows:
            title = f"{self.name}, {case.precision()}"
            print(
                f"\n{title:<{NAME_WIDTH}} {'us':>8} {'ratio':>6} {'rate':>14} peak  peers; kernel"
            )
        self.rows.append((case, row))

        name = case.name() + ("" if case.in_summary else " *")
        peers = ", ".join(f"{peer.name} {_microseconds(peer)}" for peer in row.peers)
        if row.extra_bytes is not None:
            peers = (
                f"{row.extra_bytes / 2**20:.1f} MiB, {row.extra_bytes / case.tokens:.0f} B/token"
            )
        rate = _rate_columns(self._rate(case, row))
        print(
            f"{_time_columns(name, row, row.kops)} {rate}  {peers}; {row.kernel}{_costs(case, row)}"
        )
        if row.growth and (ratio := row.ratio(row.kops)):
            print(
                f"  grew: work {row.growth.work:.1f}x, time {row.growth.work / ratio:.1f}x;"
                f" tensors {row.growth.tensors:.1f}x, workspace {row.growth.workspace:.1f}x"
            )
        for candidate in row.variants():
            kernel = f" {row.untuned_kernel}" if candidate is row.untuned else ""
            print(f"{_time_columns('', row, candidate)}  {candidate.name}{kernel}")
        for outcome in row.failures():
            print(f"  FAILED {outcome.name}: {outcome.failure}")

    def print_summary(self) -> None:
        ratios = self._ratios()
        parts = []
        if ratios:
            mean = statistics.geometric_mean(ratios)
            parts.append(f"mean {mean:.3f}x, minimum {min(ratios):.3f}x over {len(ratios)} cases")
        if slowdown := self._worst_untuned_slowdown():
            parts.append(f"untuned takes at most {slowdown:.3f} times as long")
        if seconds := max((row.tuning_seconds or 0 for _, row in self.rows), default=0):
            parts.append(f"tuning takes at most {seconds:.2f} s")
        if sizes := [row.extra_bytes / case.tokens for case, row in self.rows if row.extra_bytes]:
            parts.append(f"at most {max(sizes):.0f} bytes a token over {len(sizes)} cases")
        if any(not case.in_summary for case, _ in self.rows):
            parts.append("* left out")
        if self.failed_cases():
            parts.append(f"{self.failed_cases()} FAILED")
        print(f"{self.name}: {'; '.join(parts)}")

    def failed_cases(self) -> int:
        return sum(bool(row.failures()) for _, row in self.rows)

    def as_json(self) -> dict[str, object]:
        ratios = self._ratios()
        return {
            "geometric_mean": statistics.geometric_mean(ratios) if ratios else None,
            "minimum": min(ratios, default=None),
            "worst_untuned_slowdown": self._worst_untuned_slowdown(),
            "cases": [self._row_as_json(case, row) for case, row in self.rows],
        }

    def _row_as_json(self, case: Case, row: Row) -> dict[str, object]:
        rate = self._rate(case, row)
        return {
            "name": case.name(),
            "dtype": case.precision(),
            "in_summary": case.in_summary,
            **case.facts(),
            "ratio": row.ratio(row.kops),
            "rate": asdict(rate) if rate else None,
            "scratch_limit": case.scratch_limit(),
            **asdict(row),
        }

    def _rate(self, case: Case, row: Row) -> peaks.Rate | None:
        peak = self.peak if case.device == "cuda" else None
        return peaks.rate(case, row.kops.seconds, peak) if row.kops.seconds else None

    def _worst_untuned_slowdown(self) -> float | None:
        slowdowns = (row.untuned_slowdown() for case, row in self.rows if case.in_summary)
        return max(filter(None, slowdowns), default=None)

    def _ratios(self) -> list[float]:
        """The ratios that count: kops and its first peer were both right."""
        return [
            ratio
            for case, row in self.rows
            if (ratio := row.ratio(row.kops))
            and case.in_summary
            and not any(outcome.failure for outcome in (row.kops, *row.first_peer()))
        ]


def _costs(case: Case, row: Row) -> str:
    """The scratch memory and the time of tuning, for a case that has a limit."""
    limit = case.scratch_limit()
    if limit is None or row.scratch_bytes is None:
        return ""
    tuning = "" if row.tuning_seconds is None else f", tuned in {row.tuning_seconds:.2f} s"
    return f"; scratch {row.scratch_bytes / 2**20:.1f} of {limit / 2**20:.0f} MiB{tuning}"


def _microseconds(outcome: Outcome) -> str:
    if outcome.seconds is None:
        return "-"
    microseconds = outcome.seconds * 1e6
    decimals = 2 if microseconds < 10 else 1 if microseconds < 1000 else 0
    return f"{microseconds:.{decimals}f}"


def _time_columns(name: str, row: Row, outcome: Outcome) -> str:
    ratio = row.ratio(outcome)
    verdict = "FAILED" if outcome.failure else f"{ratio:.2f}x" if ratio else "-"
    return f"{name:<{NAME_WIDTH}} {_microseconds(outcome):>8} {verdict:>6}"


def _rate_columns(rate: peaks.Rate | None) -> str:
    if rate is None:
        return f"{'-':>14} {'-':>4}"
    value = f"{rate.value:.0f}" if rate.value >= 100 else f"{rate.value:#.3g}"
    share = "-" if rate.share_of_peak is None else f"{rate.share_of_peak:.0%}"
    return f"{value:>6} {rate.unit:<7} {share:>4}"
