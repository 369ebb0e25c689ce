# Own photographs on ResNet-50.
_base_ = ["_base_/recipes/r50_a1.py", "_base_/datasets/photos_light.py", "_base_/default_runtime.py"]

model = dict(backbone=dict(frozen_stages=3))

# The hold-out calibrates the scores, so it is made even where there is a test split.
train_dataloader = dict(dataset=dict(holdout=0.15))
val_dataloader = train_dataloader

# part_mm's scripts choose size, batch, sampler and epochs. Set this to None to choose them yourself.
fit_to_data = dict(cpu_size=224, gpu_size=448, gpu_frozen_stages=1)
