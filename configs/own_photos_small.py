# Own photographs on DINOv2-S: smaller and faster than own_photos.py.
_base_ = ["_base_/recipes/dinov2_s.py", "_base_/datasets/photos_light.py", "_base_/default_runtime.py"]

model = dict(backbone=dict(img_size=224, frozen_stages=8), head=dict(bias=True))
default_hooks = dict(refit=dict(type="RefitHook"))

# The hold-out calibrates the scores, so it is made even where there is a test split.
train_dataloader = dict(dataset=dict(holdout=0.15))
val_dataloader = train_dataloader

# part_mm's scripts choose size, batch, sampler and epochs. Set this to None to choose them yourself.
fit_to_data = dict(cpu_size=224, gpu_size=448, gpu_frozen_stages=4)
