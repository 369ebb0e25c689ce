# A short recipe, not the paper's: PART on DINOv2-S, CUB-200-2011.
_base_ = ["../_base_/recipes/dinov2_s.py", "../_base_/datasets/cub.py", "../_base_/default_runtime.py"]

train_cfg = dict(max_epochs=20)
