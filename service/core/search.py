"""Searching text in any case and any alphabet.

SQLite folds case only in ASCII, and so does PostgreSQL in some locales. A word with other letters
therefore becomes a regular expression that spells out each letter's cases.
"""

import json
import re
import unicodedata

from sqlalchemy import ColumnElement, SQLColumnExpression, or_

_MOST_WORDS = 20


def words_of(search: str | None) -> list[str]:
    return unicodedata.normalize("NFC", search or "").split()[:_MOST_WORDS]


def has_word(word: str, *texts: SQLColumnExpression[str]) -> ColumnElement[bool]:
    """Whether it is a part of one of the texts."""
    if word.isascii():
        return or_(*(text.icontains(word, autoescape=True) for text in texts))
    pattern = "".join(f"(?:{'|'.join(map(re.escape, _spellings(letter)))})" for letter in word)
    return or_(*(text.regexp_match(pattern) for text in texts))


def _spellings(letter: str) -> list[str]:
    """Greek has a small letter for the end of a word, and SQLite stores JSON with escapes."""
    capital = letter.upper()
    cases = {letter, capital, capital.lower(), f"a{capital}".lower()[1:]}
    return sorted(cases | {json.dumps(case)[1:-1] for case in cases})
