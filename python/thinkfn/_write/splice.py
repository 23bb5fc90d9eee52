"""Putting a draft in its file, so that every other byte stays as it was."""

from __future__ import annotations

import ast
import datetime
import itertools
import re
import textwrap

from .._errors import ConfigError
from .module import Def, find


class Splicer:
    def __init__(self, text: str, name: str) -> None:
        self.text, self.tree = text, ast.parse(text)
        self.holder, self.function = find(self.tree, name)
        self.decorator = _our_decorator(self.function)
        self.lines: list[str] = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)
        self.starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.newline = next((line[len(line.rstrip("\r\n")) :] for line in self.lines if line[-1] in "\r\n"), "\n")

    def spliced(self, imports: list[str], body: str, examples: list[str]) -> str:
        """`examples` are the lines of the doctests."""
        function, docstring = self.function, self.function.body[0]
        outer = self._margin(function)
        before = self.text[self.starts[docstring.lineno - 1] : self._start(docstring)]
        margin = f"{outer}    " if before.strip() else before
        comment = f"# Written by thinkfn on {datetime.date.today()}, to match a model's answers."
        code = _indented(f"{comment}\n{body}", margin, margin[len(outer) :])

        # The user's own comments, around the placeholder, stay.
        end, beside = (
            self._end_of_line(function.body[-1]),
            self.text[self._end(docstring) : self._end_of_line(docstring)],
        )
        after = self._end(docstring) + (len(beside) if beside.lstrip().startswith("#") else 0)
        rest = self.text[after:end]
        comments = "".join(f"\n{margin}{comment}" for comment in re.findall(r"#[^\r\n]*", rest))
        start = self._start(docstring)
        opening = f"\n{margin}" if before.strip() else ""
        edits = [
            self._without_decorator(),
            (start - (len(before) - len(before.rstrip()) if opening else 0), start, opening),
            self._with_examples(docstring, margin, examples),
            (after, end, f"{comments}\n{code}"),
            self._with_imports(imports),
        ]
        text = self.text
        for begin, finish, new in sorted(edits, reverse=True):
            text = text[:begin] + new.replace("\n", self.newline) + text[finish:]
        return text

    def _with_examples(self, docstring: ast.stmt, margin: str, examples: list[str]) -> tuple[int, int, str]:
        start, end = self._start(docstring), self._end(docstring)
        if not examples:
            return end, end, ""
        block = "\n\n" + "".join(f"{margin}{line}\n" for line in examples) + margin
        written = self.text[start:end]
        if match := re.fullmatch(r"""([rRuU]?)("{3}|'{3})((?:(?!\2).)*?)\s*\2""", written, re.DOTALL):
            if "r" not in match[1].lower() and not match[3].endswith("\\"):
                return start + match.end(3), end - 3, _escaped(block, match[2])
            if match[2] not in block and "r" in match[1].lower():
                return start + match.end(3), end - 3, block
        whole = (ast.get_docstring(self.function, clean=False) or "").rstrip() + block
        return start, end, '"""' + _escaped(whole, '"""') + '"""'

    def _with_imports(self, imports: list[str]) -> tuple[int, int, str]:
        """They follow the imports that the file starts with, or else come before its first definition."""
        earlier = self.tree.body[: self.tree.body.index(self.holder)]
        stretches = itertools.groupby(earlier, lambda node: isinstance(node, (ast.Import, ast.ImportFrom)))
        leading = next((list(stretch) for are_imports, stretch in stretches if are_imports), [])
        first = min(node.lineno for node in [self.holder, *getattr(self.holder, "decorator_list", [])])
        at = self.starts[(leading[-1].end_lineno or 0) if leading else first - 1]
        return at, at, "".join(f"{line}\n" for line in imports)

    def _without_decorator(self) -> tuple[int, int, str]:
        """A comment beside it stays."""
        lines = range(self.decorator.lineno - 1, -1, -1)
        start = self.starts[next(line for line in lines if self.lines[line].lstrip().startswith("@"))]
        end = self.starts[self.decorator.end_lineno or 0]
        comments = re.findall(r"#[^\r\n]*", self.text[self._end(self.decorator) : end])
        return start, end, "".join(f"{self._margin(self.function)}{comment}\n" for comment in comments)

    def _margin(self, node: ast.stmt) -> str:
        return self.lines[node.lineno - 1][: node.col_offset]

    def _start(self, node: ast.stmt) -> int:
        return self._offset(node.lineno, node.col_offset)

    def _end(self, node: ast.stmt | ast.expr) -> int:
        return self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _end_of_line(self, node: ast.stmt) -> int:
        line = (node.end_lineno or 0) - 1
        return self.starts[line] + len(self.lines[line].rstrip("\r\n"))

    def _offset(self, line: int, column: int) -> int:
        """The tree counts columns in bytes of UTF-8."""
        return self.starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())


def _our_decorator(function: Def) -> ast.expr:
    for decorator in function.decorator_list:
        keywords = [keyword.arg for keyword in getattr(decorator, "keywords", [])]
        if "write" in keywords or ast.unparse(getattr(decorator, "func", decorator)).split(".")[-1] == "function":
            if decorator is not function.decorator_list[-1]:
                raise ConfigError(
                    "a decorator below @thinkfn.function does nothing now, and would start to; move it above"
                )
            return decorator
    raise ConfigError(f"{function.name} isn't under @thinkfn.function")


def _indented(code: str, margin: str, unit: str) -> str:
    """In the file's own unit, unless that would change what the code means."""
    in_units = re.sub(r"(?m)^(?:    )+", lambda spaces: unit * (len(spaces[0]) // 4), code)
    meaning = ast.dump(ast.parse(code))
    for candidate in (in_units, code, ast.unparse(ast.parse(code))):
        indented = textwrap.indent(candidate, margin)
        try:
            if ast.dump(ast.Module(ast.parse(f"if 1:\n{indented}").body[0].body, [])) == meaning:  # type: ignore[attr-defined]
                return indented
        except SyntaxError:
            continue
    raise SyntaxError("it can't be indented")


def _escaped(text: str, quotes: str) -> str:
    return text.replace("\\", "\\\\").replace(quotes, "".join(f"\\{quote}" for quote in quotes))
