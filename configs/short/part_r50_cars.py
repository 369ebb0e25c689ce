# The short recipe, not the paper's: PART on ResNet-50, Stanford Cars.
_base_ = ["../_base_/recipes/r50_short.py", "../_base_/default_runtime.py"]

model = dict(head=dict(num_classes=196))
train_dataloader = dict(dataset=dict(benchmark="cars", data_root="data/stanford_cars"))
val_dataloader = train_dataloader
test_dataloader = train_dataloader
