# PART on torchvision's V1 weights, for ten epochs: 224 px, shuffled batches, crops and flips only.
_base_ = ["../models/part_r50.py", "../datasets/photos_light.py"]

# The transformers start quietly, so that training begins from the pretrained features.
start = dict(residual_scale=0.02, final_norm=False)
model = dict(backbone=dict(frozen_stages=2), neck=start, head=dict(parts=start))
del start

optim_wrapper = dict(
    type="AutocastOptimWrapper",
    optimizer=dict(type="SGD", lr=2e-3, momentum=0.9, weight_decay=5e-4, fused=True),
    # The global classifier, and then the parts'. The longest key that matches counts.
    paramwise_cfg=dict(custom_keys={"head.fc.weight": dict(lr_mult=5.0), ".fc.weight": dict(lr_mult=50.0)}),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=0.8, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]

train_cfg = dict(by_epoch=True, max_epochs=10, val_interval=10)
val_cfg = dict()
test_cfg = dict()
auto_scale_lr = dict(base_batch_size=16)
