# Any layout at 448 px, with the paper's augmentation and its batch of 4 classes x 4 images.

# While train_dataloader.batch_size equals this, part_mm's scripts divide it among the processes.
global_batch_size = 16

train_dataloader = dict(
    batch_size=16,
    num_workers=12,
    collate_fn=dict(type="default_collate"),
    sampler=dict(type="DefaultSampler", shuffle=True),
    batch_sampler=dict(type="GroupBatchSampler", images_per_class=4),
    worker_init_fn=dict(type="seed_worker"),
    dataset=dict(
        type="FineGrainedDataset",
        data_root=None,
        split="train",
        pipeline=[
            dict(type="LoadPhoto", at_least=1024),
            dict(type="WarpAugment", size=448),
            dict(type="PackPhoto"),
        ],
    ),
)

# Without a hold-out, "val" is the test split. It then shows progress, and chooses nothing.
val_dataloader = dict(
    batch_size=16,
    num_workers=4,
    collate_fn=dict(type="default_collate"),
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="FineGrainedDataset",
        data_root=None,
        split="val",
        pipeline=[dict(type="LoadPhoto"), dict(type="ResizeCrop", size=448), dict(type="PackInputs")],
    ),
)
test_dataloader = {**val_dataloader, "dataset": {**val_dataloader["dataset"], "split": "test"}}

val_evaluator = [dict(type="Accuracy", topk=(1,)), dict(type="Calibration")]
test_evaluator = [dict(type="Accuracy", topk=(1,))]
