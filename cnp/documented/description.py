"""Network descriptions. Modules in this folder are imported without its name, as the docs show them."""

from cnp.compiler.description import read_description as read_description
