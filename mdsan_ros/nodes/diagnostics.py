"""A node's status on /diagnostics: its input and output rates, and the reason for any problem."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from diagnostic_msgs.msg import DiagnosticStatus

_INPUT_TIMEOUT_S = 1.5
_FIRST_INPUT_TIMEOUT_S = 3.0
_MAX_UTILIZATION = 0.9  # of the worker; it reveals overload where DDS's drops cannot be counted
_OVERLOAD_MESSAGE = "overload: frames arrive faster than they are processed, so some are dropped"


@dataclass
class FrameCounts:
    received: int = 0
    published: int = 0
    rejected: int = 0
    dropped: int = 0


@dataclass(frozen=True)
class StatusReport:
    level: bytes  # DiagnosticStatus.OK, WARN or ERROR
    message: str
    values: dict[str, object]


class NodeDiagnostics:
    """Counts a node's frames, and summarizes each reporting period in one status."""

    def __init__(self) -> None:
        self.counts = FrameCounts()
        self._reported_counts = FrameCounts()
        self._last_error = self._output_summary = ""
        self._describe_degradation: Callable[[], str] | None = None
        self._output_age_s = math.nan
        self._processing_time_s = 0.0  # in this period
        self._report_time_s = self._output_time_s = time.monotonic()
        self.restart_input_timeout()

    def restart_input_timeout(self) -> None:
        """Allow time for discovery after the node has subscribed."""
        self._input_deadline_s = time.monotonic() + _FIRST_INPUT_TIMEOUT_S

    def record_input(self) -> None:
        self.counts.received += 1
        self._input_deadline_s = time.monotonic() + _INPUT_TIMEOUT_S

    def record_output(self, age_s: float, summary: str) -> None:
        """Count an output whose stamp is `age_s` old. `summary` is the message of an OK status."""
        self.counts.published += 1
        self._output_age_s, self._output_summary = age_s, summary
        self._output_time_s = time.monotonic()

    def record_processing_time(self, duration_s: float) -> None:
        self._processing_time_s += duration_s

    def record_error(self, reason: str) -> None:
        self.counts.rejected += 1
        self._last_error = reason

    def record_degradation(self, describe: Callable[[], str]) -> None:
        """Note an output from incomplete input. `describe` is called only for a report."""
        self._describe_degradation = describe

    def make_report(
        self,
        *,
        pause_message: str,
        dropped_count: int,
        skipped_count: int,
        provider: str,
        describe_missing_input: Callable[[], str],
    ) -> StatusReport:
        """Return the status for the time since the previous report, and start a new period.

        `dropped_count` frames were dropped from the queue, and `skipped_count` before reception.
        """
        now_s, received_count = time.monotonic(), self.counts.received + skipped_count
        counts = replace(
            self.counts, received=received_count, dropped=dropped_count + skipped_count
        )
        period_s, self._report_time_s = now_s - self._report_time_s, now_s
        previous, self._reported_counts = self._reported_counts, counts
        describe_degradation, self._describe_degradation = self._describe_degradation, None
        has_output = counts.published > previous.published
        utilization, self._processing_time_s = self._processing_time_s / period_s, 0.0
        is_overloaded = counts.dropped > previous.dropped or utilization > _MAX_UTILIZATION

        if pause_message:
            level, message = DiagnosticStatus.OK, pause_message
            self.restart_input_timeout()
        elif now_s > self._input_deadline_s and not is_overloaded:
            level, message = DiagnosticStatus.ERROR, describe_missing_input()
        elif counts.rejected > previous.rejected:
            level = DiagnosticStatus.WARN if has_output else DiagnosticStatus.ERROR
            message = self._last_error
            if is_overloaded and has_output:  # overload also delays and loses the other inputs
                message = f"{_OVERLOAD_MESSAGE}; last error: {message}"
        elif describe_degradation:
            level, message = DiagnosticStatus.WARN, describe_degradation()
        elif is_overloaded:
            level, message = DiagnosticStatus.WARN, _OVERLOAD_MESSAGE
        else:
            level = DiagnosticStatus.OK
            message = self._output_summary if has_output else "waiting for input"
        values = {
            "input_rate_hz": f"{(counts.received - previous.received) / period_s:.1f}",
            "output_rate_hz": f"{(counts.published - previous.published) / period_s:.1f}",
            "received": counts.received,
            "published": counts.published,
            "dropped": counts.dropped,
            "refused": counts.rejected,
            "output_age_s": f"{self._output_age_s:.3f}",
            "since_output_s": f"{now_s - self._output_time_s:.1f}",
            "provider": provider,
            "last_fault": self._last_error,
        }
        return StatusReport(level, message, values)
