# A control for the short recipe: the paper's baseline, which is the whole ResNet-50 at stride 16, pooled.
_base_ = "part_r50_cub.py"

model = dict(
    backbone=dict(type="ResNet", strides=(1, 2, 2, 1)),
    neck=dict(_delete_=True, type="RelationNeck", in_channels=2048, channels=2048, num_layers=0),
    head=dict(in_channels=2048, parts=None),
)
# Its classifier has four times the channels of PART's, and so a quarter of the rate.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"head.fc.weight": dict(lr_mult=1.25)}))
