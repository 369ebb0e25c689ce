# As the authors' code trains it, and for their converted weights: PART on ResNet-101, CUB-200-2011.
_base_ = [
    "../_base_/models/released_r101.py",
    "../_base_/datasets/released.py",
    "../_base_/schedules/released_250e.py",
    "../_base_/default_runtime.py",
]

train_dataloader = dict(dataset=dict(benchmark="cub", data_root="data/CUB_200_2011"))
val_dataloader = train_dataloader
test_dataloader = train_dataloader
