"""Flood maps from a before and an after Sentinel-1 radar scene.

`__init__.pyi` lists the public names. Each loads when it is first used, so that commands and the app start quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
