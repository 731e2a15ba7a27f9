"""Works out a SparseML recipe's `eval(...)`, which is parsed and never run."""

import ast
import math
import operator
import re
from collections.abc import Mapping
from typing import Any

from hedgerow.errors import UserError

_EVAL = re.compile(r"eval\((.{0,500})\)", re.DOTALL)
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Any] = {"abs": abs, "float": float, "int": int, "min": min, "max": max}
_FUNCTIONS["round"] = lambda value, digits=0: round(value, int(digits))


class Variables:
    """A recipe's top-level values, which may refer to each other in any order."""

    def __init__(self, values: Mapping[str, Any], place: str) -> None:
        self._values, self._place = values, place
        self._known: dict[str, Any] = {}

    def expand(self, value: Any) -> Any:
        """Returns `value` with each `eval(...)` in it replaced by its result."""
        if isinstance(value, dict):
            return {str(self.expand(key)): self.expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item) for item in value]
        if not isinstance(value, str) or not (match := _EVAL.fullmatch(value.strip())):
            return value
        try:
            tree = ast.parse(match[1].strip(), mode="eval").body
            return self._lookup(tree.id) if isinstance(tree, ast.Name) else self._number(tree)
        except UserError:
            raise
        except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
            raise UserError(
                f"{self._place}: {value:.80} cannot be worked out. Use only numbers, variables "
                f"that do not refer to themselves, + - * / // % ** and {', '.join(_FUNCTIONS)}."
            ) from None

    def _lookup(self, name: str) -> Any:
        if name not in self._values:
            raise UserError(f"{self._place}: eval uses {name}, which is not defined. Define it.")
        if name not in self._known:
            self._known[name] = self.expand(self._values[name])
        return self._known[name]

    def _number(self, node: ast.expr) -> float:
        """Evaluates `node` as a float, so that no power or product can grow without bound."""
        match node:
            case ast.Constant(int() | float() as value):
                result = value
            case ast.Name(name):
                result = self._lookup(name)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                result = _OPERATORS[type(op)](self._number(left), self._number(right))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                result = _OPERATORS[type(op)](self._number(operand))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                result = _FUNCTIONS[name](*map(self._number, arguments))
            case _:
                raise ValueError
        if not math.isfinite(float(result)):
            raise ValueError
        return float(result)
