"""Turns Oclgrind's reports into failures. It only prints them, and lets the run go on."""

import os
import re
import tempfile
from contextlib import contextmanager

from .case import Mismatch


@contextmanager
def watched(tolerated=None):
    """Reports that match the pattern `tolerated` do not count."""
    if "oclgrind" not in os.environ.get("LD_PRELOAD", ""):
        yield
        return
    with tempfile.TemporaryFile("w+") as log:
        errors = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(errors, 2)
            os.close(errors)
            log.seek(0)
            text = re.sub(r"\d+ warnings? generated\.", "", log.read())
            reports = [report for report in re.split(r"\n(?=\w)", text) if report.strip()]
            if reports := [report for report in reports if not (tolerated and re.match(tolerated, report.strip()))]:
                raise Mismatch(f"Oclgrind: {''.join(reports).strip()[:1500]}")
