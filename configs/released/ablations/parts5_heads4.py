# Table VI: parts 5, heads 4.
_base_ = "../part_r50_cub.py"

model = dict(head=dict(parts=dict(discovery=dict(num_parts=5))))
