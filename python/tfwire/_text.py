"""Lays out paragraphs and tables. Users' text never reaches a terminal as it is."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence

from tfwire._display import inert

WIDTH = 100
_GAP = "  "
_NARROWEST = 12


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.combining(char) > 0 for char in text)


def _shortened(text: str, width: int) -> str:
    """Drops the middle, since names differ at both ends."""
    kept = width - 3
    short = text
    while _width(short) > width:
        short = f"{text[: kept // 3]}...{text[len(text) - (kept - kept // 3) :]}"
        kept -= 1
    return short


class Text:
    """Lines. Only for a terminal are names cut to fit: a program that reads them needs all."""

    def __init__(self, fits: bool = False) -> None:
        self._fits, self._lines = fits, list[str]()

    def __str__(self) -> str:
        return "\n".join(self._lines)

    def line(self, text: str) -> None:
        """One line for a program, however long."""
        if self._fits:
            self.say(text)
        else:
            self._lines.append(inert(text))

    def say(self, text: str = "", indent: str = "") -> None:
        """A paragraph."""
        safe = inert(text)
        if len(indent + safe) <= WIDTH and text == text.strip() and text.isprintable():
            self._lines.append(safe and indent + safe)
            return
        # Importing this takes a hundredth of a short command's time.
        from textwrap import TextWrapper

        wrapper = TextWrapper(
            WIDTH, indent, indent, break_on_hyphens=False, break_long_words=self._fits
        )
        self._lines.append(wrapper.fill(safe))

    def notes(self, texts: Iterable[str]) -> None:
        """Each is a paragraph."""
        for text in texts:
            self.say(f"Note: {text}")
            self.say()

    def table(self, sides: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """`sides` has `<` or `>` for each column. The widest `<` columns give way to fit."""
        cells = [[inert(str(cell)) for cell in row] for row in (header, *rows)]
        widths = [min(max(map(_width, column)), WIDTH) for column in zip(*cells, strict=True)]
        flexible = [index for index, side in enumerate(sides) if side == "<" and self._fits]
        while flexible and sum(widths) + len(_GAP) * (len(widths) - 1) > WIDTH:
            widest = max(flexible, key=widths.__getitem__)
            if widths[widest] <= _NARROWEST:
                break
            widths[widest] -= 1
        for row in cells:
            texts = list(map(_shortened, row, widths)) if self._fits else row
            pads = [" " * (width - _width(text)) for text, width in zip(texts, widths, strict=True)]
            line = (
                t + p if s == "<" else p + t for t, p, s in zip(texts, pads, sides, strict=True)
            )
            self._lines.append(_GAP.join(line).rstrip())
