# The model of the authors' code, where it departs from the paper: see docs/method.md.
_base_ = "part_r50.py"

model = dict(
    backbone=dict(stem_pool="released"),
    neck=dict(position="learned"),
    head=dict(parts=dict(type="ReleasedPartBranches", position="learned", discovery=dict(type="ReleasedDiscovery"))),
)
