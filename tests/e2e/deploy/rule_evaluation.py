"""Synthetic scrapes of proxies, on which `promtool test rules` evaluates the real rules.

Values are in promtool's notation: `3x9` is ten samples of 3, `0+5x9` counts up in fives, `_x9` is
nine scrapes without the series, and `stale` is the scrape at which it ends.
"""

from collections.abc import Iterable
from pathlib import Path

from .tools import RULE_FILES, run_tool, write_json

Series = dict[str, str]


def format_series_selector(name: str, **labels: str) -> str:
    label_pairs = (f'{label}="{value}"' for label, value in labels.items())
    return f"{name}{{{','.join(label_pairs)}}}"


class ScrapedReplica:
    """One target of the job "proxies", or of the job in `labels`."""

    def __init__(self, instance: str, **labels: str) -> None:
        self.labels = {"job": "proxies", "instance": instance, **labels}

    def build_process_series(
        self, up: str, start_time: str | None = None, config_current: str | None = None
    ) -> Series:
        """Returns the series that every proxy has.

        `up` is 1 for each successful scrape. Without `start_time` the proxy never restarts.
        """
        return {
            format_series_selector("up", **self.labels): up,
            format_series_selector("process_start_time_seconds", **self.labels): start_time or up,
            **self.build_series("config_current", config_current or up),
        }

    def build_series(self, name: str, values: str, **labels: str) -> Series:
        return {format_series_selector(f"schemagate_{name}", **self.labels, **labels): values}


def assert_rule_results(
    directory: Path, step: str, series: Series, expected: Iterable[tuple[str, str, Series]]
) -> None:
    """Asserts that each (time, query) in `expected` returns exactly the given series and values.

    `step` is the interval between samples.
    """
    queries = [
        {
            "eval_time": eval_time,
            "expr": query,
            "exp_samples": [
                {"labels": labels, "value": float(value)} for labels, value in samples.items()
            ],
        }
        for eval_time, query, samples in expected
    ]
    input_series = [{"series": name, "values": values} for name, values in series.items()]
    test_file = {
        "rule_files": list(map(str, RULE_FILES)),
        "evaluation_interval": step,
        "group_eval_order": ["schemagate-runs", "schemagate-jobs", "schemagate-alerts"],
        "tests": [{"interval": step, "input_series": input_series, "promql_expr_test": queries}],
    }
    assert "SUCCESS" in run_tool(
        "promtool", "test", "rules", write_json(directory / "t.json", test_file)
    )
