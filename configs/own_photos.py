# What `part-mm train --data-root DIR` runs: DINOv2-B.
_base_ = "own_photos_small.py"

model = dict(
    init_cfg=dict(checkpoint="hf://facebook/dinov2-base"),
    backbone=dict(arch="base"),
    neck=dict(in_channels=768, channels=768),
    head=dict(in_channels=768),
)
