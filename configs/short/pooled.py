# A control for the short recipe: PART's shorter backbone, whose output X^g is pooled. No transformer and no parts.
_base_ = "part_r50_cub.py"

model = dict(neck=dict(_delete_=True, type="RelationNeck", num_layers=0), head=dict(parts=None))
