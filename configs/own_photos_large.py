# Own photographs on DINOv2-B: four times the work of own_photos.py, in training and in prediction.
_base_ = "own_photos.py"

model = dict(
    init_cfg=dict(checkpoint="hf://facebook/dinov2-base"),
    backbone=dict(arch="base"),
    neck=dict(in_channels=768, channels=768),
    head=dict(in_channels=768),
)
