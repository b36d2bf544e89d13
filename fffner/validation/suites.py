"""Expectations as plain values, so that writing a suite does not import Great Expectations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl


@dataclass(frozen=True, slots=True)
class Check:
    """A row-wise expectation, by its name in Great Expectations. `problem` describes the rows that fail it."""

    problem: str
    expectation: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Suite:
    """Checks on a table. Its column `where` locates each row, and the optional `found` describes it."""

    name: str
    rows: pl.DataFrame
    checks: Sequence[Check]
    fatal: bool = True


def present(problem: str, column: str) -> Check:
    """No value is null. Every other check skips nulls."""
    return Check(problem, "ExpectColumnValuesToNotBeNull", {"column": column})


def not_blank(problem: str, column: str) -> Check:
    return Check(problem, "ExpectColumnValuesToMatchRegex", {"column": column, "regex": r"\S"})


def at_least(problem: str, column: str, least: int) -> Check:
    return Check(problem, "ExpectColumnValuesToBeBetween", {"column": column, "min_value": least})


def at_most(problem: str, column: str, most: int) -> Check:
    return Check(problem, "ExpectColumnValuesToBeBetween", {"column": column, "max_value": most})


def among(problem: str, column: str, values: Sequence[Any]) -> Check:
    return Check(problem, "ExpectColumnValuesToBeInSet", {"column": column, "value_set": list(values)})


def equal(problem: str, first: str, second: str) -> Check:
    return Check(problem, "ExpectColumnPairValuesToBeEqual", _pair(first, second))


def ordered(problem: str, lower: str, upper: str, *, strictly: bool = False) -> Check:
    return Check(problem, "ExpectColumnPairValuesAToBeGreaterThanB", {**_pair(upper, lower), "or_equal": not strictly})


def _pair(first: str, second: str) -> dict[str, str]:
    return {"column_A": first, "column_B": second, "ignore_row_if": "either_value_is_missing"}
