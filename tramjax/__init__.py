"""Train recurrent nets that settle on a point or a cycle."""

import lazy_loader

__version__ = "0.4.0"
# The names in __init__.pyi load on first use, so that a command imports only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
