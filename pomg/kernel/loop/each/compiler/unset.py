"""Variables that may be read before they are set. Python raises there, and Numba would read 0."""

import ast
from collections.abc import Iterator, Sequence

_SCOPES = (ast.ListComp, ast.GeneratorExp, ast.Lambda)


def flag(name: str) -> str:
    return f"{name}__is_set"


def add_flags(tree: ast.FunctionDef) -> set[ast.Name]:
    """Give each such variable a flag in the tree, and return the reads that must look at it."""
    reads: set[ast.Name] = set()
    given = {node.arg for node in ast.walk(tree.args) if isinstance(node, ast.arg)}
    _follow(tree.body, {node.id for node in _names(tree, ast.Store)} - given, reads)
    doubtful = {node.id for node in reads}

    def marks(names: set[str], value: bool, at: ast.AST) -> list[ast.stmt]:
        lines = (ast.parse(f"{flag(name)} = {value}").body[0] for name in sorted(names & doubtful))
        return [ast.copy_location(line, at) for line in lines]

    def marked(block: list[ast.stmt]) -> Iterator[ast.stmt]:
        for node in block:
            if isinstance(node, ast.If | ast.While | ast.For):
                first = marks(_sets(node.target), True, node) if isinstance(node, ast.For) else []
                node.body, node.orelse = [*first, *marked(node.body)], [*marked(node.orelse)]
                yield node
            else:
                yield from [node, *marks(_sets(node), True, node)]

    tree.body = [*marks(doubtful, False, tree), *marked(tree.body)]
    return reads


def _follow(block: Sequence[ast.stmt], unset: set[str], reads: set[ast.Name]) -> set[str]:
    """Those that may still be unset after these statements."""
    for node in block:
        head = getattr(node, "test", None) or getattr(node, "iter", None) or node
        loads = [
            *_names(head, ast.Load),
            *([node.target] if isinstance(node, ast.AugAssign) else []),
        ]
        reads |= {name for name in loads if isinstance(name, ast.Name) and name.id in unset}
        match node:
            case ast.If(_, body, otherwise):
                unset = _follow(body, unset, reads) | _follow(otherwise, unset, reads)
            case ast.For(body=body, orelse=otherwise) | ast.While(body=body, orelse=otherwise):
                _follow(body, unset - _sets(getattr(node, "target", ast.Pass())), reads)
                _follow(otherwise, unset, reads)
            case ast.Return() | ast.Raise() | ast.Break() | ast.Continue():
                return set()
            case _:
                unset = unset - _sets(node)
    return unset


def _sets(node: ast.AST) -> set[str]:
    bare = isinstance(node, ast.AnnAssign) and node.value is None
    return set() if bare else {name.id for name in _names(node, ast.Store)}


def _names(node: ast.AST, context: type) -> Iterator[ast.Name]:
    """Without the variables that a comprehension or a lambda has for itself."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, context):
        yield node
    own: set[str] = set()
    if isinstance(node, _SCOPES):
        own = {inner.arg for inner in ast.walk(node) if isinstance(inner, ast.arg)}
        own = own.union(*(_sets(loop.target) for loop in getattr(node, "generators", ())))
    for child in ast.iter_child_nodes(node):
        yield from (name for name in _names(child, context) if name.id not in own)
