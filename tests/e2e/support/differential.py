"""Runs the generator in tests/fuzz, whose cases the tests pass to other implementations."""

import os
import subprocess

from harness.install import SetupError
from harness.proxy import get_cargo_target_path

ROUNDS = int(os.environ.get("DIFFERENTIAL_ROUNDS", "1"))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", "1"))


def generate_cases(kind: str, seed: int, original_count: int) -> tuple[list[str], int]:
    """Returns the cases that the generator prints, and the number of inputs that it tried."""
    generator = get_cargo_target_path("debug/examples/fuzz")
    if not generator.is_file():
        raise SetupError(f"{generator} does not exist: run `cargo build --example fuzz`")
    output = subprocess.check_output([generator, kind, str(seed), str(original_count)], text=True)
    *cases, summary_line = output.splitlines()
    return cases, int(summary_line.removeprefix("tried\t"))
