# Tables IV-VI: the global transformer with 2 heads and learned positions, and no parts.
_base_ = "../part_r50_cub.py"

model = dict(neck=dict(num_heads=2), head=dict(parts=None))
