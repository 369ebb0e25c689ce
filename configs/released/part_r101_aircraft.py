# As the authors' code trains it, and for their converted weights: PART on ResNet-101, FGVC-Aircraft.
_base_ = [
    "../_base_/models/released_r101.py",
    "../_base_/datasets/aircraft.py",
    "../_base_/schedules/sgd_250e.py",
    "../_base_/default_runtime.py",
]

model = dict(head=dict(num_classes=100))
