# Table VI: parts 2, heads 2.
_base_ = "../part_r50_cub.py"

model = dict(neck=dict(num_heads=2), head=dict(parts=dict(discovery=dict(num_parts=2))))
