"""The earlier names of `binning`, until its users have moved."""

from mtlsim.study.binning import MAX_UNBINNED as MAX_UNMERGED
from mtlsim.study.binning import bin_count as merged_rows
from mtlsim.study.binning import bin_width
from mtlsim.study.binning import draw_binned as draw_merged

__all__ = ["MAX_UNMERGED", "bin_width", "draw_merged", "merged_rows"]
