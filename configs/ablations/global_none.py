# Table V: the global transformer without position.
_base_ = "global_relative.py"

model = dict(neck=dict(position="none"))
