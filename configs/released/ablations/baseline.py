# Tables IV and V: the whole ResNet-50 at stride 16, pooled, under the same recipe.
_base_ = "../part_r50_cub.py"

model = dict(
    backbone=dict(_delete_=True, type="ResNet", depth=50, strides=(1, 2, 2, 1)),
    neck=dict(in_channels=2048, channels=2048, num_layers=0),
    head=dict(in_channels=2048, parts=None),
)
