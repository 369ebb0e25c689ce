# The short recipe, not the paper's: PART on ResNet-50, CUB-200-2011.
_base_ = ["../_base_/recipes/r50_short.py", "../_base_/default_runtime.py"]

train_dataloader = dict(dataset=dict(benchmark="cub", data_root="data/CUB_200_2011"))
val_dataloader = train_dataloader
test_dataloader = train_dataloader
