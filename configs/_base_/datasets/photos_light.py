# For short runs: 224 px, shuffled batches, crops and flips only.
_base_ = "photos.py"

train_dataloader = dict(batch_sampler=dict(images_per_class=None))
_base_.train_dataloader.dataset.pipeline[1].update(size=224, padding=0, rotation=0, distort_prob=0, erase_prob=0)
_base_.val_dataloader.dataset.pipeline[1].size = 224
_base_.test_dataloader.dataset.pipeline[1].size = 224
