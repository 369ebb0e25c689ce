# Table VI: one part's feature is concatenated to the global one, at test time too.
_base_ = "parts1_heads2.py"

model = dict(head=dict(type="ConcatPARTHead"))
