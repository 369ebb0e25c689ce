# A control for the short recipe: the global transformer, and no parts.
_base_ = "part_r50_cub.py"

model = dict(head=dict(parts=None))
