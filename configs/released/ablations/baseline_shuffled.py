# Table V: the baseline without the group sampler.
_base_ = "baseline.py"

train_dataloader = dict(batch_sampler=dict(images_per_class=None))
