# Table V: the global transformer with the fixed sinusoid.
_base_ = "global_learned.py"

model = dict(neck=dict(position="sine"))
