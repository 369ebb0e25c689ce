_base_ = "part_r50.py"

model = dict(init_cfg=dict(checkpoint="hf://timm/resnet101.tv_in1k"), backbone=dict(depth=101))
