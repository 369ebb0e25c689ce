# PART on timm's ResNet-50 A1 weights, with the normalisation and optimiser settings that suit them.
_base_ = ["../models/part_r50.py", "../schedules/adamw_cosine.py"]

model = dict(
    init_cfg=dict(checkpoint="hf://timm/resnet50.a1_in1k"),
    neck=dict(dropout=0.0, zero_init=True),
    head=dict(parts=dict(dropout=0.0, zero_init=True, discovery=dict(type="EvidenceDiscovery"))),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"backbone.layer4": dict(lr_mult=3.0)}))
