# The short recipe, not the paper's: PART on ResNet-50, Stanford Cars.
_base_ = ["../_base_/recipes/r50_short.py", "../_base_/default_runtime.py"]

model = dict(head=dict(num_classes=196))
# The best of three rates on a hold-out of 49 of its classes, at 128 px. See docs/results.md.
optim_wrapper = dict(optimizer=dict(lr=5e-3))
train_dataloader = dict(dataset=dict(benchmark="cars", data_root="data/stanford_cars"))
val_dataloader = train_dataloader
test_dataloader = train_dataloader
