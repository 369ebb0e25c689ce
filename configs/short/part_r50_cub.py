# The short recipe, not the paper's: PART on ResNet-50, CUB-200-2011.
_base_ = ["../_base_/recipes/r50_short.py", "../_base_/datasets/cub.py", "../_base_/default_runtime.py"]
