"""The words of a line of ARFF, as Weka's tokeniser finds them."""

import re

QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
# A percent sign starts a comment, unless it only ends a value, as in 50%.
_BARE = r"""[^\s,'"{}%]++(?:%(?=[,}]|$))?"""
# A word takes one comma with it, so a second comma leaves an empty word.
_WORD = re.compile(rf"""({QUOTED}|{_BARE}|[{{}}]|['"%].*|(?=,))\s*+,?""", re.ASCII)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[0-3][0-7]{2}|[0-7]{1,2}|.)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


def split_words(line: str) -> list[str]:
    """Return the words and braces before any comment. Commas, spaces and tabs separate them.

    Words keep their quotes. After a quote that is not closed, the rest of the line is one word.
    """
    words = _WORD.findall(line)
    return words[:-1] if words and words[-1].startswith("%") else words


def has_open_quote(words: list[str]) -> bool:
    """Whether a line's last word opens a quote and does not close it."""
    return bool(words) and words[-1].startswith(("'", '"')) and not re.fullmatch(QUOTED, words[-1])


def unquoted(word: str) -> str:
    """Remove a word's quotes, if it has any, and read the escapes inside them."""
    if len(word) < 2 or word[0] not in "'\"" or word[-1] != word[0]:
        return word
    if "\\" not in word:
        return word[1:-1]
    # Two escapes in a row may be the halves of one character.
    text = _ESCAPE.sub(_unescaped, word[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 5:
        return chr(int(code[1:], 16))
    return chr(int(code, 8)) if code[0] in "01234567" else _CONTROLS.get(code, code)
