"""Moved."""

from mtlsim.tables.comparison import Comparison, compare_table

__all__ = ["Comparison", "compare_table"]
