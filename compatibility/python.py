"""What a Python package's `__all__` names, from its sources and stubs."""

import ast
from collections.abc import Iterator
from pathlib import Path

from compatibility.record import Unreadable, only

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Package:
    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self.modules = {
            path.stem: ast.parse(path.read_text()).body
            for pattern in ("*.py", "*.pyi")
            for path in folder.glob(pattern)
        }

    def lines(self) -> Iterator[str]:
        listed = self._find("__init__", "__all__")
        if not listed or not isinstance(listed[1], ast.Assign):
            raise Unreadable(f"{self.name} has no __all__")
        for name in ast.literal_eval(listed[1].value):
            found = self._find("__init__", name)
            if not found:
                raise Unreadable(f"{self.name}.{name} is not defined")
            yield from self._definition(f"{self.name}.{name}", *found)
        if self._find("__init__", "__version__"):
            yield f"{self.name}.__version__ exists"

    def _find(self, module: str, name: str) -> tuple[str, ast.stmt] | None:
        """The module and the statement that define a name, if they are in the package."""
        for node in self.modules.get(module, []):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(f"{self.name}."):
                for alias in node.names:
                    if (alias.asname or alias.name) == name:
                        return self._find(str(node.module).partition(".")[2], alias.name)
            elif _defined(node) == name:
                return module, node
        return None

    def _definition(self, path: str, module: str, node: ast.stmt) -> Iterator[str]:
        if isinstance(node, ast.ClassDef):
            yield f"{path} is a class"
            yield from self._class(path, module, node)
        elif isinstance(node, Function):
            yield from self._function(path, module, node)
        else:
            yield f"{path} exists"
            if isinstance(node, ast.AnnAssign):
                yield only(f"{path} is", self._types(module, node.annotation, given=False))

    def _class(self, path: str, module: str, node: ast.ClassDef) -> Iterator[str]:
        marks = " ".join(map(ast.unparse, node.decorator_list))
        if "final" not in marks:
            yield f"{path} is not final"
        yield from (f"{path} derives from {base}" for base in self._bases(module, node))
        members = list(self._members(module, node))
        for home, member in members:
            yield from self._definition(f"{path}.{_defined(member)}", home, member)
        if "dataclass" in marks and "kw_only=True" not in marks:
            fields = [it for _, it in members if isinstance(it, ast.AnnAssign)]
            yield from (f"{path}.{_defined(it)} is field {at}" for at, it in enumerate(fields))
            yield only(f"{path} requires", [_defined(it) for it in fields if not it.value])

    def _bases(self, module: str, node: ast.ClassDef) -> Iterator[str]:
        for name in map(ast.unparse, node.bases):
            if not name.startswith("_"):
                yield name
            found = self._find(module, name)
            if found and isinstance(found[1], ast.ClassDef):
                yield from self._bases(found[0], found[1])

    def _members(self, module: str, node: ast.ClassDef) -> Iterator[tuple[str, ast.stmt]]:
        """With those that it inherits, so that one can move to a base."""
        own = list(_flat(node.body))
        for member in own:
            name = _defined(member)
            if name and (not name.startswith("_") or name.endswith("__")):
                yield module, member
        for base in node.bases:
            found = self._find(module, ast.unparse(base))
            if found and isinstance(found[1], ast.ClassDef):
                for home, member in self._members(found[0], found[1]):
                    if _defined(member) not in map(_defined, own):
                        yield home, member

    def _function(self, path: str, module: str, node: Function) -> Iterator[str]:
        marks = [ast.unparse(mark).rpartition(".")[2] for mark in node.decorator_list]
        results = self._types(module, node.returns, given=False)
        if "setter" in marks:
            yield f"{path} can be set"
        elif "property" in marks:
            yield f"{path} exists"
            yield only(f"{path} is", results)
        else:
            kinds = [it for it in marks if it in ("staticmethod", "classmethod")]
            kinds += ["async"] * isinstance(node, ast.AsyncFunctionDef)
            yield f"{path} is a {' '.join([*kinds, 'function'])}"
            yield only(f"{path} returns", results)
            yield from self._parameters(path, module, node.args)

    def _parameters(self, path: str, module: str, given: ast.arguments) -> Iterator[str]:
        placed = given.posonlyargs + given.args
        padding: list[ast.expr | None] = [None] * (len(placed) - len(given.defaults))
        defaults = [*padding, *given.defaults, *given.kw_defaults]
        pairs = zip(placed + given.kwonlyargs, defaults, strict=True)
        each = [(it, default) for it, default in pairs if it.arg not in ("self", "cls")]
        required = []
        for at, (it, default) in enumerate(each):
            name = f"#{at}" if it in given.posonlyargs else it.arg
            if it in given.args:
                yield f"{path}({name}) is argument {at}"
            if default:
                yield f"{path}({name}) defaults to {ast.unparse(default)}"
            else:
                required.append(name)
            yield from self._accepts(f"{path}({name})", module, it)
        for stars, rest in ("*", given.vararg), ("**", given.kwarg):
            if rest:
                yield from self._accepts(f"{path}({stars})", module, rest)
        yield only(f"{path} requires", required)

    def _accepts(self, subject: str, module: str, parameter: ast.arg) -> Iterator[str]:
        for kind in self._types(module, parameter.annotation, given=True):
            yield f"{subject} accepts {kind}"

    def _types(self, module: str, node: ast.expr | None, *, given: bool) -> list[str]:
        """The members of a union, with aliases resolved. A result can gain literal values."""
        match node:
            case None:
                return ["Any"]
            case ast.BinOp(left=left, right=right):
                return [
                    it for side in (left, right) for it in self._types(module, side, given=given)
                ]
            case ast.Subscript(value=ast.Name(id="Literal"), slice=values):
                each = values.elts if isinstance(values, ast.Tuple) else [values]
                return [ast.unparse(it) if given else "str" for it in each]
            case ast.Subscript(value=outer, slice=inner):
                generic = self._types(module, outer, given=given)[0].partition("[")[0]
                return [generic + self._nested(module, inner, given)]
            case ast.List():
                return [self._nested(module, node, given)]
            case ast.Attribute(attr=name):
                return [name]
            case ast.Name(id=name):
                home, found = self._find(module, name) or (module, None)
                value = found.value if isinstance(found, ast.Assign | ast.AnnAssign) else None
                if value and not isinstance(value, ast.Call):
                    return self._types(home, value, given=given)
        return [ast.unparse(node)]

    def _nested(self, module: str, node: ast.expr, given: bool) -> str:
        each = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
        unions = ("|".join(sorted(set(self._types(module, it, given=given)))) for it in each)
        return f"[{', '.join(unions)}]"


def _flat(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """A class's statements, and the attributes that its `__init__` sets."""
    for node in body:
        yield from _flat(node.body + node.orelse) if isinstance(node, ast.If) else [node]
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            for inner in ast.walk(node):
                match inner:
                    case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                        yield ast.Assign([ast.Name(name)], ast.Constant(None))


def _defined(node: ast.stmt) -> str:
    match node:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return ""
