# The paper's schedule. Its rate suits torchvision's V1 weights only.
optim_wrapper = dict(
    type="AutocastOptimWrapper",
    optimizer=dict(type="SGD", lr=8e-4, momentum=0.9, weight_decay=5e-4, fused=True),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=10, convert_to_iter_based=True),
    dict(type="MultiStepLR", milestones=[60, 120, 160], gamma=0.1),
]

train_cfg = dict(by_epoch=True, max_epochs=250, val_interval=10)
val_cfg = dict()
test_cfg = dict()
auto_scale_lr = dict(base_batch_size=16)
