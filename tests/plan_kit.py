"""Lets a test spell a plan in one line."""

from kgen.schedule import rebuilt
from kgen.tuning.migration import choices_in_label


def named(plans, label):
    """The legal plan that a tuning result of format 1 names, if there is one."""
    return rebuilt(plans, choices_in_label(label))
