# The schedule of the authors' code. Its rate changes once an epoch, and falls one epoch sooner than the paper's.
_base_ = "sgd_250e.py"

param_scheduler = [
    dict(type="LinearLR", start_factor=0.109, end=10),
    dict(type="MultiStepLR", milestones=[59, 119, 159], gamma=0.1),
]
