# A short recipe, not the paper's: PART on DINOv2-S, Stanford Cars.
_base_ = ["../_base_/recipes/dinov2_s.py", "../_base_/datasets/cars.py", "../_base_/default_runtime.py"]

model = dict(head=dict(num_classes=196))
train_cfg = dict(max_epochs=20)
