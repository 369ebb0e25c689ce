# Table V: the global transformer without position.
_base_ = "global_learned.py"

model = dict(neck=dict(position="none"))
