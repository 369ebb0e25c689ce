# The paper's recipe: PART on ResNet-50, FGVC-Aircraft.
_base_ = [
    "_base_/models/part_r50.py",
    "_base_/datasets/aircraft.py",
    "_base_/schedules/sgd_250e.py",
    "_base_/default_runtime.py",
]

model = dict(head=dict(num_classes=100))
