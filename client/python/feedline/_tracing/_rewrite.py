"""Rewrites a function's syntax tree, so that its conditions go through _control.py.

Statements stay where they are, so on plain Python values jumps, scopes and exceptions are Python's
own. Nested functions are left alone here, and are rewritten when they are called.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

# CONTROL and CONVERT name two free variables of the rewritten function.
CONTROL = "_feedline_control"
CONVERT = "_feedline_convert"
_FLOW = "_feedline_flow"

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_LOOPS = (ast.For, ast.While)
_MUTATORS = frozenset(
    {
        "add",
        "append",
        "clear",
        "discard",
        "extend",
        "insert",
        "pop",
        "remove",
        "reverse",
        "sort",
        "update",
    }
)


def _walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yields the nodes that belong to the function itself, and none from nested scopes."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def _assigned(statements: Iterable[ast.AST]) -> list[str]:
    names: set[str | None] = set()
    for node in _walk(statements):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        else:  # Definitions, exception handlers and patterns also bind names.
            names.add(getattr(node, "name", None) or getattr(node, "rest", None))
    return sorted(name for name in names if name)


def _flags_set_by(statements: Sequence[ast.AST]) -> list[str]:
    def continues(node: ast.AST) -> bool:
        inner = node.orelse if isinstance(node, _LOOPS) else ast.iter_child_nodes(node)
        return isinstance(node, ast.Continue) or any(
            continues(child) for child in inner if not isinstance(child, (*_SCOPES, ast.expr))
        )

    returns = any(isinstance(node, ast.Return) for node in _walk(statements))
    return ["returned"] * returns + ["continued"] * any(map(continues, statements))


def _can_be_deferred(expressions: Iterable[ast.AST]) -> bool:
    """Returns whether the expressions would mean the same inside a lambda."""
    return not any(
        isinstance(node, ast.NamedExpr)
        or (isinstance(node, ast.Name) and node.id in ("super", "locals", "vars", "eval"))
        for node in _walk(expressions)
    )


class _Filler(ast.NodeTransformer):
    def __init__(self, place: ast.AST, holes: dict[str, Any]) -> None:
        self._place = place
        self._holes = holes

    def visit(self, node: ast.AST) -> Any:
        inner = node.value if isinstance(node, ast.Expr) else node
        if isinstance(inner, ast.Name) and inner.id in self._holes:
            hole = self._holes[inner.id]
            return (
                (hole or [ast.copy_location(ast.Pass(), self._place)])
                if isinstance(hole, list)
                else hole
            )
        if hasattr(node, "lineno"):
            ast.copy_location(node, self._place)
            # Give the node one line. Otherwise a traceback would show the whole statement.
            node.end_lineno, node.end_col_offset = node.lineno, node.col_offset  # type: ignore[attr-defined]
        return self.generic_visit(node)


def _statements(template: str, place: ast.AST, **holes: Any) -> list[ast.stmt]:
    """Parses the template as if it stood at `place`, and replaces the names in `holes`."""
    body: list[ast.stmt] = _Filler(place, holes).visit(ast.parse(template)).body
    return body


def _expression(template: str, place: ast.AST, **holes: Any) -> ast.expr:
    body: ast.expr = _Filler(place, holes).visit(ast.parse(template, mode="eval")).body
    return body


class Rewriter(ast.NodeTransformer):
    def __init__(self, function: ast.FunctionDef | ast.Lambda) -> None:
        self._function = function
        body = function.body if isinstance(function, ast.FunctionDef) else []
        self._declarations = [n for n in _walk(body) if isinstance(n, ast.Global | ast.Nonlocal)]
        self._declared = [name for node in self._declarations for name in node.names]
        cleanup = (part for node in _walk(body) for part in getattr(node, "finalbody", ()))
        in_finally = {node.id for node in _walk(cleanup) if isinstance(node, ast.Name)}
        self._outer = (*self._declared, *sorted(in_finally))
        self._numbers = itertools.count()
        # For each enclosing loop, this names the variable that holds the loop's branch.
        self._loops: list[str] = []

    def rewrite(self) -> None:
        function = self._function
        if isinstance(function, ast.Lambda):
            function.body = self.visit(function.body)
            return
        body = self._block([*function.body, *_statements("return", function.body[-1])])
        template = (
            f"{_FLOW} = {CONTROL}.Flow()\n_feedline_body\nreturn {CONTROL}.use({_FLOW}.value)"
        )
        template = (
            "".join(f"{CONTROL}.note_variable(lambda: {n})\n" for n in self._declared) + template
        )
        function.body = [*self._declarations, *_statements(template, function, _feedline_body=body)]

    def _block(self, statements: Sequence[ast.stmt], flags: Sequence[str] = ()) -> list[ast.stmt]:
        """Rewrites statements, to run only for the samples that have set none of `flags`."""
        if flags and statements:
            flag = f"{_FLOW}.{flags[0]}"
            place, names = statements[0], _assigned(statements)
            rest = _statements(f"{flag} = False", place) + self._block(statements, flags[1:])
            jumped = _statements(f"{flag} = True", place)
            return self._if(_expression(flag, place), jumped, rest, names, place)
        result: list[ast.stmt] = []
        for index, statement in enumerate(statements):
            jumps = _flags_set_by([statement])
            rewritten = self.visit(statement)
            result += rewritten if isinstance(rewritten, list) else [rewritten]
            if jumps:
                return result + self._block(statements[index + 1 :], jumps)
        return result

    def _if(
        self,
        test: ast.expr,
        body: list[ast.stmt],
        otherwise: list[ast.stmt],
        names: list[str],
        place: ast.AST,
    ) -> list[ast.stmt]:
        state = f"_feedline_if{next(self._numbers)}"
        readers = ", ".join(f"{name!r}: lambda: {name}" for name in names)
        template = (
            f"{state} = {CONTROL}.If({_FLOW}, _feedline_test, {{{readers}}}, {self._outer})\n"
            f"if {state}.runs_true: _feedline_body\n"
            f"if {state}.traced: [{', '.join(names)}] = {state}.switch()\n"
            f"if {state}.runs_false: _feedline_else\n"
            f"if {state}.traced: [{', '.join(names)}] = {state}.merge()"
        )
        return _statements(
            template, place, _feedline_test=test, _feedline_body=body, _feedline_else=otherwise
        )

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, (*_SCOPES, ast.pattern)):
            return node
        blocks = {
            field: value
            for field, value in ast.iter_fields(node)
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt)
        }
        jumps = _flags_set_by(blocks.get("body", []))
        for field in blocks:
            setattr(node, field, [])
        super().generic_visit(node)
        for field, block in blocks.items():  # The `else` of a `try` is skipped after a jump.
            setattr(node, field, self._block(block, jumps if field == "orelse" else ()))
        return node

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        names = _assigned(node.body + node.orelse)
        test = self.visit(node.test)
        return self._if(test, self._block(node.body), self._block(node.orelse), names, node)

    def visit_For(self, node: ast.For | ast.While) -> list[ast.stmt]:
        for field in ("target", "iter") if isinstance(node, ast.For) else ("test",):
            setattr(node, field, self.visit(getattr(node, field)))
        loop = f"_feedline_loop{next(self._numbers)}"
        returned = [flag for flag in _flags_set_by(node.body) if flag == "returned"]
        self._loops.append(loop)
        ending = f"if {_FLOW}.must_leave_loop({isinstance(node, ast.While)}): break"
        node.body = self._block(node.body, returned) + _statements(ending, node)
        self._loops.pop()
        node.orelse = self._block(node.orelse, returned)
        return [*_statements(f"{loop} = {_FLOW}.branch()", node), node]

    visit_While = visit_For  # noqa: N815

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        value = self.visit(node.value) if node.value else _expression("None", node)
        return _statements(f"if {_FLOW}.can_return(VALUE): return {_FLOW}.value", node, VALUE=value)

    def visit_Continue(self, node: ast.Continue) -> list[ast.stmt]:
        return _statements(f"if {_FLOW}.can_continue({self._loops[-1]}): continue", node)

    def visit_Break(self, node: ast.Break) -> list[ast.stmt]:
        return _statements(f"{_FLOW}.check_break({self._loops[-1]})\nbreak", node)

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> list[ast.stmt]:
        # `rewrite` moves the declaration to the top, before the assignments that it adds.
        return _statements("pass", node)

    visit_Nonlocal = visit_Global  # noqa: N815

    def visit_Try(self, node: ast.Try) -> list[ast.stmt]:
        self.generic_visit(node)
        branch = f"_feedline_try{next(self._numbers)}"
        for handler in node.handlers:
            handler.body[:0] = _statements(f"{_FLOW}.check_caught({branch})", handler)
        return [*_statements(f"{branch} = {_FLOW}.branch()", node), node]

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return [node]
        return [*_statements(f"{CONTROL}.note_change({node.target.id})", node), node]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load):
            return _expression(f"{CONTROL}.use(X)", node, X=node)
        return node

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _expression(f"{CONTROL}.use(X)", node, X=node)
        node.value = _expression(f"{CONTROL}.track(X, {CONVERT})", node, X=node.value)
        return node

    visit_Subscript = visit_Attribute  # noqa: N815

    def visit_Call(self, node: ast.Call) -> ast.expr:
        method = node.func
        self.generic_visit(node)
        if isinstance(method, ast.Attribute) and method.attr in _MUTATORS:
            owner = method.value
            if isinstance(owner, ast.Call) and ast.unparse(owner.func) == f"{CONTROL}.use":
                # Skip the check, so that both branches may append to one list.
                owner = owner.args[0]
            method.value = _expression(f"{CONTROL}.note_change(X)", node, X=owner)
        node.func = _expression(f"{CONVERT}(X)", node, X=node.func)
        return _expression(f"{CONTROL}.use(X)", node, X=node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            return _expression(f"{CONTROL}.negate(X)", node, X=node.operand)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        if not _can_be_deferred([node.body, node.orelse]):
            return node
        template = f"{CONTROL}.choose(TEST, lambda: A, lambda: B)"
        return _expression(template, node, TEST=node.test, A=node.body, B=node.orelse)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        if not _can_be_deferred(node.values[1:]):
            return node
        template = f"{CONTROL}.{'both' if isinstance(node.op, ast.And) else 'either'}(A, lambda: B)"
        result = node.values[-1]
        for value in reversed(node.values[:-1]):
            result = _expression(template, node, A=value, B=result)
        return result

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.In | ast.NotIn):
            template = "not " * isinstance(node.ops[0], ast.NotIn) + f"{CONTROL}.contains(A, B)"
            return _expression(template, node, A=node.left, B=node.comparators[0])
        if len(node.ops) == 1 or not _can_be_deferred(node.comparators):
            return node
        links = []
        for op, operand in zip(node.ops, node.comparators, strict=True):
            compare = ast.unparse(
                ast.Compare(ast.Name("a", ast.Load()), [op], [ast.Name("b", ast.Load())])
            )
            links.append(_expression(f"(lambda a, b: {compare}, lambda: X)", node, X=operand))
        holes = {f"LINK{index}": link for index, link in enumerate(links)}
        return _expression(f"{CONTROL}.chain(X, {', '.join(holes)})", node, X=node.left, **holes)
