"""Joins versions of some code under `#if`."""

from __future__ import annotations

from collections.abc import Mapping


def joined(versions: Mapping[str, str]) -> str:
    """Each key is a preprocessor test, and exactly one of them holds. Equal versions are written once."""
    tests: dict[str, list[str]] = {}
    for test, text in versions.items():
        tests.setdefault(text, []).append(test)
    if len(tests) == 1:
        return next(iter(tests))
    sections = (f"{' || '.join(own)}\n{text}" for text, own in tests.items())
    return "#if " + "\n#elif ".join(sections) + "\n#endif"
