"""A table of text, and its forms for a terminal, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gridids_flwr.errors import printable

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "±": r"$\pm$",
        "≈": r"$\approx$",
    }
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    note: str = ""

    def as_text(self) -> str:
        lines = [list(map(printable, line)) for line in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ["  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines]
        return "\n".join(filter(None, [self.title, *body, self.note]))

    def as_markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return (
                "| "
                + " | ".join(
                    re.sub(r"([\\|<>*_`\[\]])", r"\\\1", printable(cell)) for cell in cells
                )
                + " |"
            )

        body = "\n".join(
            [line(self.header), "|---" * len(self.header) + "|", *map(line, self.rows)]
        )
        return (
            "\n\n".join(filter(None, [self.title and f"### {self.title}", body, self.note])) + "\n"
        )

    def as_latex(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return " & ".join(printable(cell).translate(_LATEX) for cell in cells) + r" \\"

        comments = [f"% {printable(text)}" for text in (self.title, self.note) if text]
        start = r"\begin{tabular}{" + "l" * len(self.header) + "}"
        return "\n".join(
            [
                *comments,
                start,
                r"\hline",
                line(self.header),
                r"\hline",
                *map(line, self.rows),
                r"\hline",
                r"\end{tabular}",
                "",
            ]
        )
