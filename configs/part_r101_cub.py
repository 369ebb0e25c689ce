# The paper's recipe: PART on ResNet-101, CUB-200-2011.
_base_ = [
    "_base_/models/part_r101.py",
    "_base_/datasets/cub.py",
    "_base_/schedules/sgd_250e.py",
    "_base_/default_runtime.py",
]
