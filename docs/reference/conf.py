"""Settings for `make docs`."""

project = "skmltransform"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"
autodoc_typehints = "none"
napoleon_use_ivar = True
