# The short recipe, not the paper's: PART on ResNet-50, FGVC-Aircraft.
_base_ = ["../_base_/recipes/r50_short.py", "../_base_/default_runtime.py"]

model = dict(head=dict(num_classes=100))
train_dataloader = dict(dataset=dict(benchmark="aircraft", data_root="data/fgvc-aircraft-2013b"))
val_dataloader = train_dataloader
test_dataloader = train_dataloader
