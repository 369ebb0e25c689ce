# A small PART, trained from nothing on the synthetic birds that `part-mm demo` draws.
_base_ = [
    "_base_/models/part_r50.py",
    "_base_/datasets/photos.py",
    "_base_/schedules/adamw_cosine.py",
    "_base_/default_runtime.py",
]

model = dict(
    init_cfg=dict(checkpoint=None),
    backbone=dict(depth=18, stem_channels=16, base_channels=16, strides=(1, 2, 1, 1)),
    neck=dict(in_channels=128, channels=128, num_layers=1, ffn_channels=256, dropout=0.0, zero_init=True),
    head=dict(
        num_classes=6,
        in_channels=128,
        parts=dict(ffn_channels=128, dropout=0.0, zero_init=True, discovery=dict(num_parts=2, num_candidates=16)),
    ),
)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
train_cfg = dict(max_epochs=10)
default_hooks = dict(checkpoint=dict(max_keep_ckpts=1))

train_dataloader = dict(batch_sampler=dict(images_per_class=None), dataset=dict(holdout=0.1))
val_dataloader = dict(dataset=dict(holdout=0.1))
_base_.train_dataloader.dataset.pipeline[1].update(size=96, padding=0, rotation=0, distort_prob=0, erase_prob=0)
_base_.val_dataloader.dataset.pipeline[1].size = 96
_base_.test_dataloader.dataset.pipeline[1].size = 96
