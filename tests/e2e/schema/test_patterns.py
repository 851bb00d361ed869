"""Compares pattern matching with Java's and Python's engines, on seeded patterns and texts.

tests/fuzz generates the cases. For a longer run with other inputs, and its counts:

    DIFFERENTIAL_ROUNDS=50 DIFFERENTIAL_SEED=7 scripts/test -s -k test_patterns
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import jvm
from harness.process import ChildProcess
from support import programs
from support.differential import ROUNDS, SEED, generate_cases

PATTERN_COUNT = 1000
ERROR, STEP_LIMIT = "E", "L"


class RegexEngineResults(NamedTuple):
    """The results for one text: "1" for a match, "0" for none, ERROR or STEP_LIMIT."""

    pattern: str
    text: str
    java: str
    python: str
    proxy: str
    backtracker: str
    nfa: str


def search_with_python(pattern: str, text: str) -> str:
    try:
        return "1" if re.search(pattern, text) else "0"
    # Python raises SystemError for some captures inside possessive repetitions.
    except re.PatternError, SystemError:
        return ERROR


def compare_regex_engines(directory: Path, seed: int) -> Iterator[RegexEngineResults]:
    cases, _ = generate_cases("patterns", seed, PATTERN_COUNT)
    cases_file = directory / "cases.tsv"
    cases_file.write_text("".join(f"{case}\n" for case in cases))
    source = Path(__file__).parent.parent / "java/pattern/PatternMatcher.java"
    classpath = jvm.compile_java("pattern-matcher", [source], "")
    command = jvm.build_java_command(classpath, "PatternMatcher", str(cases_file))
    java_lines = programs.collect_result_lines(
        ChildProcess(command, directory / f"java-{seed}.log")
    )
    for case, java_results in zip(cases, java_lines, strict=True):
        hex_pattern, hex_texts, *proxy_results = case.split("\t")
        pattern = bytes.fromhex(hex_pattern).decode()
        texts = [bytes.fromhex(hex_text).decode() for hex_text in hex_texts.split(",")]
        for text, java, *proxy in zip(texts, java_results, *proxy_results, strict=True):
            yield RegexEngineResults(pattern, text, java, search_with_python(pattern, text), *proxy)


def choose_reference_engines(comparison: RegexEngineResults) -> tuple[str, str]:
    """Returns the engines that the proxy should agree with, and their result."""
    if comparison.java == comparison.python:
        return "neither" if comparison.java == ERROR else "both", comparison.java
    return ("python", comparison.python) if comparison.java == ERROR else ("java", comparison.java)


@pytest.mark.timeout(240 * ROUNDS)
@pytest.mark.filterwarnings("ignore:Possible:FutureWarning")
def test_matching_agrees_with_java_and_python(tmp_path):
    counts = Counter[str]()
    differences: dict[str, list[RegexEngineResults]] = {"both": [], "java": [], "python": []}
    for seed in range(SEED, SEED + ROUNDS):
        for comparison in compare_regex_engines(tmp_path, seed):
            reference, expected = choose_reference_engines(comparison)
            counts.update([reference, f"{reference} {expected}"])
            results = {comparison.proxy, comparison.backtracker, comparison.nfa} - {STEP_LIMIT}
            assert len(results) <= 1, comparison
            if comparison.proxy == STEP_LIMIT:
                counts["step limit"] += 1
            elif reference != "neither" and comparison.proxy != expected:
                differences[reference].append(comparison)
    print(dict(counts), {reference: len(found) for reference, found in differences.items()})

    assert not differences["both"]
    assert min(counts["both 0"], counts["both 1"]) > 2 * PATTERN_COUNT * ROUNDS
    assert counts["step limit"] < counts["both"] / 1000
    # Each engine alone has defects: Java can start a match inside a surrogate pair, for example.
    for reference in ("java", "python"):
        assert len(differences[reference]) < counts[reference] / 500, differences[reference]
