"""The ``bayestc`` command line.

The modules that parse arguments and print messages import only the standard library, so that ``--help``
loads nothing beyond ``import bayestc``. The commands, and JAX with them, are imported after parsing.
"""

from bayestc.cli.entry_point import main

__all__ = ["main"]
