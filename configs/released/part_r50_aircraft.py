# As the authors' code trains it, and for their converted weights: PART on ResNet-50, FGVC-Aircraft.
_base_ = [
    "../_base_/models/released_r50.py",
    "../_base_/datasets/released.py",
    "../_base_/schedules/released_250e.py",
    "../_base_/default_runtime.py",
]

model = dict(head=dict(num_classes=100))
train_dataloader = dict(dataset=dict(benchmark="aircraft", data_root="data/fgvc-aircraft-2013b"))
val_dataloader = train_dataloader
test_dataloader = train_dataloader
