"""Compares `schemagate check` with Java Avro's SchemaCompatibility on seeded pairs of schemas."""

import json
import random
import re
from collections import Counter
from pathlib import Path
from typing import Any

from harness import jvm
from harness.process import ChildProcess
from harness.proxy import Proxy
from support import programs

PAIR_COUNT = 1000
PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
SchemaPair = tuple[Any, Any]


class SchemaGenerator:
    """Generates a random schema. Two with the same `seed` differ only by their random edits."""

    def __init__(self, seed: int, edit_random: random.Random) -> None:
        self.seed = seed
        self.edit_random = edit_random

    def maybe_edit(self, original: Any, *alternatives: Any) -> Any:
        return (
            self.edit_random.choice(alternatives) if self.edit_random.random() < 0.06 else original
        )

    def generate_schema(self, path: str = "T", enclosing_names: tuple[str, ...] = ()) -> Any:
        """`path` seeds the choices and names the type, so an edit does not affect other paths."""
        seeded_random = random.Random(f"{self.seed} {path}")
        if seeded_random.random() < 0.7:
            single_type = self.generate_branch(path, enclosing_names)
            return self.maybe_edit(
                single_type, [single_type], self.build_union([single_type, "null"])
            )
        branches = [
            self.generate_branch(f"{path}u{index}", enclosing_names)
            for index in range(seeded_random.randint(1, 3))
        ]
        return self.maybe_edit(
            self.build_union(branches), self.build_union(branches[1:]), branches[0]
        )

    @staticmethod
    def build_union(branches: list[Any]) -> list[Any]:
        """Java rejects two branches of one kind."""
        kinds = [
            branch if isinstance(branch, str) else branch.get("name", branch["type"])
            for branch in branches
        ]
        return list(dict(zip(kinds, branches, strict=True)).values())

    def generate_branch(self, path: str, enclosing_names: tuple[str, ...]) -> Any:
        seeded_random = random.Random(f"{self.seed} {path} branch")
        kinds = (
            ["primitive"] * 3 + ["enum", "fixed", "decimal"] + ["recursion"] * bool(enclosing_names)
        )
        if len(path) < 6:
            kinds += ["record"] * 5 + ["array", "map"]
        match seeded_random.choice(kinds):
            case "primitive":
                return self.maybe_edit(seeded_random.choice(PRIMITIVES), *PRIMITIVES)
            case "decimal":
                precision = self.maybe_edit(9, 12)
                return {"type": "bytes", "logicalType": "decimal", "precision": precision}
            case "recursion":
                return seeded_random.choice(enclosing_names)
            case "array":
                return {"type": "array", "items": self.generate_schema(path + "a", enclosing_names)}
            case "map":
                return {"type": "map", "values": self.generate_schema(path + "m", enclosing_names)}
            case "fixed":
                return {"type": "fixed", **self.generate_name(path), "size": self.maybe_edit(4, 8)}
            case "enum":
                symbols = self.maybe_edit(["A", "B"], ["A"], ["B", "A"], ["A", "B", "C"])
                default = seeded_random.choice([{}, {}, {"default": "A"}])
                return {"type": "enum", **self.generate_name(path), "symbols": symbols, **default}
        name = self.generate_name(path)
        nested_names = (*enclosing_names, name["name"])
        field_count = self.maybe_edit(seeded_random.randint(1, 3), 0, 4)
        fields = [
            self.generate_field(f"f{index}", f"{path}f{index}", nested_names)
            for index in range(field_count)
        ]
        return {"type": "record", **name, "fields": fields}

    def generate_name(self, path: str) -> dict[str, Any]:
        alternatives = [
            {"name": f"other.{path}"},
            {"name": f"ns.New{path}"},
            {"name": f"ns.New{path}", "aliases": [path]},
            {"name": f"other.New{path}", "aliases": [path]},
            {"name": f"other.New{path}", "aliases": [f"ns.{path}"]},
        ]
        return dict(self.maybe_edit({"name": f"ns.{path}"}, *alternatives))

    def generate_field(
        self, name: str, path: str, enclosing_names: tuple[str, ...]
    ) -> dict[str, Any]:
        seeded_random = random.Random(f"{self.seed} {path} field")
        renamed = {"name": f"new_{name}"}
        names = self.maybe_edit({"name": name}, renamed, {**renamed, "aliases": [name]})
        default = seeded_random.choice([{}, {"default": None}])
        return {**names, "type": self.generate_schema(path, enclosing_names), **default}


def run_java_compatibility_check(directory: Path, pairs: list[SchemaPair]) -> list[str]:
    """Returns COMPATIBLE, or the first incompatibility, for each reader and writer pair."""
    classpath = jvm.compile_java(
        "avro-compatibility",
        [Path(__file__).parent.parent / "java/avro/AvroCompatibility.java"],
        programs.fetch_avro_jars(),
    )
    pairs_file = directory / "pairs.tsv"
    pairs_file.write_text("".join("\t".join(map(json.dumps, pair)) + "\n" for pair in pairs))
    command = jvm.build_java_command(classpath, "AvroCompatibility", str(pairs_file))
    return programs.collect_result_lines(ChildProcess(command, directory / "AvroCompatibility.log"))


def run_schemagate_check(directory: Path, pairs: list[SchemaPair], **registry_settings: Any) -> Any:
    """Runs `check` with a subject for each pair, whose writer is version 1 and reader version 2."""
    for index, (reader, writer) in enumerate(pairs):
        subject = directory / f"schemas/pair-{index}"
        subject.mkdir(parents=True)
        (subject / "1.avsc").write_text(json.dumps(writer))
        (subject / "2.avsc").write_text(json.dumps(reader))
    proxy = Proxy(
        directory, {"kafka": {"bootstrap": ["127.0.0.1:9092"]}, "registry": registry_settings}
    )
    try:
        return proxy.run_command("check")
    finally:
        proxy.close()


def find_incompatibilities(directory: Path, pairs: list[SchemaPair]) -> dict[int, str]:
    result = run_schemagate_check(directory, pairs)
    assert result.returncode == 1, result.stderr
    matches = re.findall(r"pair-(\d+)/2\.avsc: .* as BACKWARD requires: (.*)", result.stderr)
    assert matches, result.stderr
    return {int(index): cause for index, cause in matches}


def test_results_match_java_avro(tmp_path):
    edit_random = random.Random(1)
    pairs = [
        (
            SchemaGenerator(seed, edit_random).generate_schema(),
            SchemaGenerator(seed, edit_random).generate_schema(),
        )
        for seed in range(PAIR_COUNT)
    ]
    java_results = run_java_compatibility_check(tmp_path, pairs)
    proxy_results = find_incompatibilities(tmp_path, pairs)
    for index, (pair, java_result) in enumerate(zip(pairs, java_results, strict=True)):
        assert (index in proxy_results) == (java_result != "COMPATIBLE"), (
            java_result,
            proxy_results.get(index),
            pair,
        )

    result_counts = Counter(java_results)
    assert result_counts.keys() == {
        "COMPATIBLE",
        "FIXED_SIZE_MISMATCH",
        "MISSING_ENUM_SYMBOLS",
        "MISSING_UNION_BRANCH",
        "NAME_MISMATCH",
        "READER_FIELD_MISSING_DEFAULT_VALUE",
        "TYPE_MISMATCH",
    }
    assert PAIR_COUNT / 4 < result_counts["COMPATIBLE"] < PAIR_COUNT * 3 / 4, result_counts


def build_avro_record_type(name: str, *fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": list(fields)}


def test_each_deliberate_difference_from_java_is_a_rejection(tmp_path):
    def build_decimal(scale: int) -> dict[str, Any]:
        return {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale}

    def build_node(last_field_type: str) -> dict[str, Any]:
        inner = build_avro_record_type("a.Inner", {"name": "back", "type": ["null", "a.Node"]})
        return build_avro_record_type(
            "a.Node", {"name": "inner", "type": inner}, {"name": "n", "type": last_field_type}
        )

    field_a, field_b = {"name": "a", "type": "int"}, {"name": "b", "type": "int"}
    other_node = build_avro_record_type("b.Node", {"name": "inner", "type": "a.Inner"})
    differences = [
        # Java accepts this, although it moves the decimal point.
        ((build_decimal(3), build_decimal(2)), "COMPATIBLE", "scale 2 would be misread"),
        # Java throws on a reader field that matches two writer fields.
        (
            (
                build_avro_record_type("R", {**field_a, "aliases": ["b"]}),
                build_avro_record_type("R", field_a, field_b),
            ),
            "THROWS",
            "match several",
        ),
        # Java caches its result for Inner, computed under the assumption that a.Node is compatible.
        (
            ([build_node("int"), other_node], build_node("string")),
            "COMPATIBLE",
            "string cannot be read as int",
        ),
    ]
    pairs: list[SchemaPair] = [pair for pair, _, _ in differences]
    java_results, proxy_results = (
        run_java_compatibility_check(tmp_path, pairs),
        find_incompatibilities(tmp_path, pairs),
    )
    for index, (_, java_result, cause) in enumerate(differences):
        assert java_results[index].startswith(java_result)
        assert cause in proxy_results[index]


def test_check_reports_which_subjects_are_not_compared(tmp_path):
    result = run_schemagate_check(
        tmp_path, [("long", "int"), ("int", "long")], compatibility={"*-1": "NONE"}
    )
    assert result.returncode == 0, result.stderr
    unchecked_lines = [line for line in result.stdout.splitlines() if "not checked" in line]
    assert unchecked_lines == ["pair-1: compatibility is not checked, because its level is NONE"]
