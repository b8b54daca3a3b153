"""How a benchmark tells its figures."""

import os
import platform
import sys


class Report:
    def __init__(self):
        self.has_missed = False

    @classmethod
    def run(cls, benchmark):
        """Exit 1 if a target is missed."""
        print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
        benchmark(report := cls())
        sys.exit(report.has_missed)

    def figure(self, what, value, *, at_least=None, at_most=None):
        target, is_met = "", True
        if at_least is not None:
            target, is_met = f"at least {shown(at_least)}", value >= at_least
        if at_most is not None:
            target, is_met = f"at most {shown(at_most)}", value <= at_most
        self.has_missed |= not is_met
        print(f"{what:<64}{shown(value):>12}  {target}{'' if is_met else '  MISSED'}", flush=True)


def shown(value):
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.2f}"
