"""time_formula: arithmetic on a row's numbers that gives milliseconds since the epoch."""

import ast
from collections.abc import Mapping, Sequence

from gateway.tables.logger.patterns import BAD, as_time

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.UAdd, ast.USub)
_STRUCTURE = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Name, ast.Load)
_LONGEST = 300


class Formula:
    def __init__(self, text: str) -> None:
        from simpleeval import SimpleEval

        self.text = text.strip().lower()
        try:
            tree = ast.parse(self.text, mode="eval") if len(self.text) <= _LONGEST else None
        except (SyntaxError, ValueError):
            tree = None
        if not tree or not all(map(_is_allowed, ast.walk(tree))):
            raise ValueError(f"write up to {_LONGEST} characters of fields, numbers, brackets and + - * / // %")
        self.names = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)})
        if not self.names:
            raise ValueError("it names no field, so every row would have the same time")
        self._tree, self._evaluator = tree.body, SimpleEval(functions={})

    def times(self, columns: Mapping[str, Sequence[object]]) -> list[int]:
        return [self._time(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]

    def _time(self, values: dict[str, object]) -> int:
        if None in values.values():
            return BAD
        self._evaluator.names = values
        try:
            return as_time(self._evaluator.eval(self.text, self._tree))
        except ArithmeticError:
            return BAD


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return type(node.value) in (int, float)
    return isinstance(node, _ARITHMETIC + _STRUCTURE)
