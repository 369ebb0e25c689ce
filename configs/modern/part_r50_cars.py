# A short recipe, not the paper's: PART on ResNet-50, Stanford Cars.
_base_ = ["../_base_/recipes/r50_a1.py", "../_base_/datasets/cars.py", "../_base_/default_runtime.py"]

model = dict(head=dict(num_classes=196))
train_cfg = dict(max_epochs=40)
