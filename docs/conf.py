"""The site's settings. `make docs` builds it into build/docs."""

import sys
from importlib.metadata import version as version_of
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_site"))

project = "mtlsim"
release = version_of("mtlsim-svm")
extensions = ["myst_parser", "sphinx.ext.autosummary", "numpydoc", "sphinx_gallery.gen_gallery", "rendering"]
exclude_patterns = ["_site"]
templates_path = ["_site"]

# Code hosts read $…$ and fenced mathematics too.
myst_enable_extensions = ["dollarmath", "deflist"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 3

smartquotes = False  # the quotes in docstrings are Python's
default_role = "py:obj"
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "image_scrapers": ("rendering.scrape_figures",),
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),  # a page shows what its script prints, and no more
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
    "show_signature": False,
}

html_theme = "furo"
html_title = "mtlsim"
html_math_renderer = "mathml"
html_show_copyright = False
html_static_path = ["_site/style.css"]
html_css_files = ["style.css"]
