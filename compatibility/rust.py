"""The public items of Rust crates, from the pages that `cargo doc` writes."""

import html
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from compatibility.record import Unreadable, only
from compatibility.tokens import Tokens, closing, find, inside, join, spell, split, tokenize

# The other automatic traits are unstable, or come and go with private fields and with std.
_AUTOMATIC = re.compile(r"(?<!!)\b(Send|Sync|Unpin) for ")
_UNSTABLE = re.compile(r"\b(StructuralPartialEq|TrivialClone) for ")
_WRITTEN = {"trait-implementations", "foreign-impls", "implementors"}
_HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.S)


def workspace(manifests: list[Path], docs: Path) -> Iterator[str]:
    for path in manifests:
        manifest = tomllib.loads(path.read_text())
        name = manifest["package"]["name"]
        yield f"{name} is a crate"
        for feature in manifest.get("features", {}):
            if not feature.startswith("test-"):
                yield f"{name} has the feature {feature}"
        crate = name.replace("-", "_")
        yield from module(docs / crate, crate)


def module(folder: Path, path: str) -> Iterator[str]:
    index = folder / "index.html"
    if not index.exists():
        raise Unreadable(f"{index} is missing: run `cargo doc --workspace --lib --no-deps`")
    page = index.read_text()
    yield f"{path} is a module"
    for name in re.findall(r'id="reexport\.(\w+)"', page):
        yield f"{path}::{name} is exported"
    for link in set(re.findall(r'<dt[^>]*><a class="\w+" href="([^"]+)"', page)):
        if link.endswith("/index.html"):
            name = link.removesuffix("/index.html")
            yield from module(folder / name, f"{path}::{name}")
        else:
            kind, name, _ = link.split(".")
            yield f"{path}::{name} is exported"
            yield from (f"{path}::{name} {line}" for line in _item(kind, folder / link))


def _item(kind: str, file: Path) -> Iterator[str]:
    page = file.read_text()
    found = re.search(r'<pre class="rust item-decl">(.*?)</pre>', page, re.S)
    if not found:
        raise Unreadable(f"{file} has no declaration")
    tokens = _tokens(found[1])
    parts = re.split(r'<h2 id="([^"]+)" class="[^"]*section-header', page)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    if kind == "macro":
        yield from _macro(tokens)
    elif kind == "trait":
        yield from _trait(tokens, sections)
    elif kind in ("struct", "enum", "union"):
        yield from _type(tokens)
    else:
        yield from _member(tokens)
    # An alias's page repeats what the type behind it has.
    if kind != "type":
        yield from _implementations(sections)


def _tokens(markup: str) -> Tokens:
    markup = re.sub(r'<summary.*?</summary>|<a [^>]*class="tooltip".*?</a>', "", markup, flags=re.S)
    markup = re.sub(r"/\* private field\w* \*/|// some variants omitted", " _ ", markup)
    text = html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<div", " <div")))
    tokens = tokenize(text)
    # Whether a list ends with a comma depends on its length.
    ends = [*tokens[1:], ";"]
    return [it for it, then in zip(tokens, ends, strict=True) if it != "," or then not in ")>};{"]


def _attributes(tokens: Tokens) -> tuple[list[str], Tokens]:
    """The attributes, and what follows them and `pub`."""
    found = []
    while tokens[0] == "#":
        found.append(spell(inside(tokens, 1)))
        tokens = tokens[closing(tokens, 1) + 1 :]
    return found, tokens[tokens[0] == "pub" :]


def _member(tokens: Tokens) -> Iterator[str]:
    """A function, constant or alias."""
    tokens = _attributes(tokens)[1]
    tokens = tokens[: find(tokens, ";")]
    if tokens[0] in ("const", "static") and tokens[1] not in ("fn", "unsafe", "extern"):
        yield spell(tokens[: find(tokens, "=")])
    elif tokens[0] == "type":
        yield spell(tokens)
    else:
        if tokens[0] == "const":
            yield f"fn {_name(tokens)} is const"
        yield spell(_without_names(tokens[tokens[0] == "const" :]))


def _name(tokens: Tokens) -> str:
    keyword = "fn" if "fn" in tokens[:5] else next(it for it in tokens if it in ("type", "const"))
    return tokens[tokens.index(keyword) + 1]


def _without_names(function: Tokens) -> Tokens:
    start = find(function, "(")
    types = [
        part if "self" in part else part[find(part, ":") + 1 :]
        for part in split(inside(function, start))
    ]
    return [*function[: start + 1], *join(types), *function[closing(function, start) :]]


def _type(tokens: Tokens) -> Iterator[str]:
    attributes, tokens = _attributes(tokens)
    yield from (f"is {it}" for it in attributes if it.startswith("repr"))
    start, is_open = find(tokens, "{", "(", ";"), "non_exhaustive" in attributes
    end = closing(tokens, start) + 1 if tokens[start] != ";" else start
    yield spell([it for it in tokens[:start] + tokens[end:] if it != ";"])
    if tokens[0] != "enum":
        yield from _fields(tokens[start:end], is_open)
        return
    names = []
    for variant in split(inside(tokens, start)):
        attributes, variant = _attributes(variant)
        names.append(variant[0])
        if variant[0] != "_":
            body = variant[1 : find(variant, "=")]
            shape = [body[0], "..", body[-1]] if body else []
            yield "variant " + spell([variant[0], *shape, *variant[find(variant, "=") :]])
            fields = _fields(body, "non_exhaustive" in attributes) if body else []
            yield from (f"variant {variant[0]} {line}" for line in fields)
    if not is_open and "_" not in names:
        yield only("has as variants", names)


def _fields(body: Tokens, is_open: bool) -> Iterator[str]:
    names = []
    for index, field in enumerate(split(body[1:-1])):
        field = _attributes(field)[1]
        if field == ["_"]:
            is_open = True
            continue
        field = field if body[0] == "{" else [str(index), ":", *field]
        names.append(field[0])
        yield "field " + spell(field)
    if not is_open:
        # Users can build it, and match it without `..`.
        yield only(f"has as {'fields' if body[:1] != ['('] else 'tuple fields'}", names)


def _trait(tokens: Tokens, sections: dict[str, str]) -> Iterator[str]:
    tokens = _attributes(tokens)[1]
    head, required = tokens[: find(tokens, "{")], []
    yield spell(head)
    for title, section in sections.items():
        if title.startswith(("required-", "provided-")):
            for _, markup in _HEADER.findall(section):
                member = _tokens(markup)
                yield from _member(member)
                required += [_name(member)] if title.startswith("required-") else []
    if "Sealed" not in head:
        yield only("requires", required)
    if "<b>not</b>" not in sections.get("dyn-compatibility", ""):
        yield "is dyn compatible"


def _implementations(sections: dict[str, str]) -> Iterator[str]:
    for title, section in sections.items():
        block = ""
        for level, markup in _HEADER.findall(section):
            tokens = _tokens(markup)
            if level == "3":
                block = spell(tokens)
                is_automatic = title == "synthetic-implementations" and _AUTOMATIC.search(block)
                if is_automatic or (title in _WRITTEN and not _UNSTABLE.search(block)):
                    yield block
            elif title == "implementations":
                # A block's bounds are those of its functions too.
                bounds = f", in {block}" if "<" in block else ""
                yield from (line + bounds for line in _member(tokens))
            elif title in _WRITTEN and tokens[0] == "type":
                yield f"{block} has {spell(tokens)}"


def _macro(tokens: Tokens) -> Iterator[str]:
    for rule in split(inside(tokens, find(tokens, "{")), ";"):
        pattern = ["$_" if re.fullmatch(r"\$\w+", it) else it for it in inside(rule, 0)]
        yield f"matches ({spell(pattern)})"
