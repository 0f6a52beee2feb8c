"""Rewrites a kernel's syntax tree to call an `Interpreter` and the functions of `semantics`."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, cast

_INTERPRETER = "_interpreter"
"""The name of the added parameter."""

SEMANTICS = "_semantics"
"""The global name under which a rewritten function expects that module."""

_OPERATOR_HELPERS = {ast.Div: "divide_values", ast.Pow: "raise_to_power"}


def rewrite_function(function: Callable[..., Any]) -> ast.FunctionDef:
    """Return the definition of `function`, undecorated, with an `Interpreter` as first parameter."""
    lines, first_line = inspect.getsourcelines(function)
    source = "\n" * (first_line - 1) + textwrap.dedent("".join(lines))
    definition = cast(ast.FunctionDef, ast.parse(source).body[0])
    definition.decorator_list = []
    definition.args.posonlyargs.insert(0, ast.copy_location(ast.arg(_INTERPRETER), definition))
    _Rewriter().visit(definition)
    return definition


def _create_call(name: str, origin: ast.AST, *arguments: ast.expr) -> ast.Call:
    """Return a call of `name` in `semantics`, or of the interpreter's method if it is like `.x`."""
    owner = ast.copy_location(ast.Name(_INTERPRETER if name[0] == "." else SEMANTICS), origin)
    function = ast.copy_location(ast.Attribute(owner, name.removeprefix(".")), origin)
    return ast.copy_location(ast.Call(function, [*arguments]), origin)


def _create_operation(origin: ast.AST, left: ast.expr, op: ast.operator, right: ast.expr) -> Any:
    if helper := _OPERATOR_HELPERS.get(type(op)):
        return _create_call(helper, origin, left, right)
    operation = ast.copy_location(ast.BinOp(left, op, right), origin)
    return _create_call("wrap_result", origin, operation)


class _Rewriter(ast.NodeTransformer):
    """Routes subscripts, operators, calls and loops through the interpreter."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _create_call("widen_scalar", node, node)
        node.value = _create_call(".log_writes", node, node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return _create_operation(node, self.visit(node.left), node.op, self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        is_inversion = isinstance(node.op, ast.Invert)
        return _create_call("invert_bits", node, node.operand) if is_inversion else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            if isinstance(node.op, ast.Pow):
                raise NotImplementedError("`**=` on an element")
            return node  # NumPy raises `OverflowError` if the result does not fit the element.
        variable = ast.copy_location(ast.Name(node.target.id), node)
        result = _create_operation(node, variable, node.op, node.value)
        value = _create_call(".assign_augmented", node, variable, result)
        return ast.copy_location(ast.Assign([node.target], value), node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            raise NotImplementedError(f"an assignment to the attribute {node.attr}")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        call = _create_call(".call_function", node, node.func, *node.args)
        call.keywords = node.keywords
        return call

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _create_call(".iterate_values", node.iter, node.iter)
        return node

    visit_comprehension = visit_For

    def visit_While(self, node: ast.While) -> ast.stmt:
        self.generic_visit(node)
        call = _create_call(".count_steps", node, ast.copy_location(ast.Constant(1), node))
        node.body.insert(0, ast.copy_location(ast.Expr(call), node))
        return node
