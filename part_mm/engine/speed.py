"""Settings that make a run faster and leave its result alone."""

from typing import Any

from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS


@HOOKS.register_module()
class SpeedHook(Hook):
    def __init__(self, compile: bool = False) -> None:
        self.compile = compile
