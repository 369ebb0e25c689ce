# The paper's recipe: PART on ResNet-101, Stanford Cars.
_base_ = [
    "_base_/models/part_r101.py",
    "_base_/datasets/cars.py",
    "_base_/schedules/sgd_250e.py",
    "_base_/default_runtime.py",
]

model = dict(head=dict(num_classes=196))
