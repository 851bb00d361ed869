"""Kafka's record reader and Java Avro read everything that the proxy accepts the same way.

tests/fuzz generates and mutates the inputs. For a longer run with other inputs, and its counts:

    DIFFERENTIAL_ROUNDS=50 DIFFERENTIAL_SEED=7 scripts/test -s -k test_differential
"""

from collections import Counter
from pathlib import Path

import pytest

from harness import jvm
from harness.broker import get_kafka_classpath
from harness.process import ChildProcess
from support import programs
from support.differential import ROUNDS, SEED, generate_cases

READER_CLASSES = {"batches": "RecordBatchReader", "avro": "AvroPayloadReader"}


@pytest.fixture(scope="module")
def classpath() -> str:
    sources = sorted((Path(__file__).parent.parent / "java/differential").glob("*.java"))
    return jvm.compile_java(
        "differential", sources, f"{get_kafka_classpath()}:{programs.fetch_avro_jars()}"
    )


def run_java_reader(
    directory: Path, classpath: str, kind: str, cases: list[str]
) -> tuple[Counter[str], list[str]]:
    """Returns the number of matching cases by origin, and a description of each mismatch."""
    cases_file, log_file = directory / "cases.tsv", directory / "java.log"
    cases_file.write_text("".join(f"{case}\n" for case in cases))
    log_file.unlink(missing_ok=True)
    result_lines = programs.collect_result_lines(
        ChildProcess(
            jvm.build_java_command(classpath, READER_CLASSES[kind], str(cases_file)), log_file
        )
    )
    results = [line.split("\t", 1) for line in result_lines]
    match_counts = Counter({origin: int(count) for origin, count in results if origin != "differs"})
    return match_counts, [description for origin, description in results if origin == "differs"]


@pytest.mark.timeout(240 * ROUNDS)
@pytest.mark.parametrize(("kind", "original_count"), [("batches", 150), ("avro", 1000)])
def test_java_reads_every_accepted_input_identically(tmp_path, classpath, kind, original_count):
    counts = Counter[str]()
    for seed in range(SEED, SEED + ROUNDS):
        cases, tried_count = generate_cases(kind, seed, original_count)
        match_counts, differences = run_java_reader(tmp_path, classpath, kind, cases)
        assert not differences, f"seed {seed}: {len(differences)}, first {differences[0]}"
        assert match_counts.total() == len(cases)
        counts.update(match_counts, tried=tried_count)
    print(f"{kind}: {dict(counts)}")
    assert counts["tried"] / 20 < counts["mutated"] < counts["tried"] * 3 / 4, counts


def test_a_batch_that_kafka_reads_differently_is_detected(tmp_path, classpath):
    valid_case = generate_cases("batches", 1, 1)[0][0]
    match_counts, differences = run_java_reader(
        tmp_path, classpath, "batches", [valid_case, f"{valid_case},00,null"]
    )
    assert (match_counts.total(), len(differences)) == (1, 1)
    assert "Kafka read" in differences[0]


def test_unread_bytes_and_failed_conversions_are_detected(tmp_path, classpath):
    time_schema = '{"type": "int", "logicalType": "time-millis"}'
    cases = [f"injected\t{time_schema}\t{payload}" for payload in ("02", "0200", "01")]
    match_counts, (unread_error, conversion_error) = run_java_reader(
        tmp_path, classpath, "avro", cases
    )
    assert match_counts == {"injected": 1}
    assert "left unread" in unread_error
    assert "DateTimeException" in conversion_error
