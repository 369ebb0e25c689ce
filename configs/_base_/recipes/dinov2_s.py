# PART on DINOv2-S, with the normalisation and optimiser settings that suit it.
_base_ = "../schedules/adamw_cosine.py"

transformer = dict(ffn_channels=768, dropout=0.0, zero_init=True)
model = dict(
    type="ImageClassifier",
    init_cfg=dict(type="PARTPretrained", checkpoint="hf://facebook/dinov2-small"),
    backbone=dict(
        type="VisionTransformer",
        arch="dinov2-small",
        img_size=448,
        patch_size=14,
        layer_scale_init_value=1.0,
        out_type="raw",
    ),
    neck=dict(type="RelationNeck", in_channels=384, channels=384, prefix_tokens=1, num_layers=1, **transformer),
    head=dict(
        type="PARTHead",
        num_classes=200,
        in_channels=384,
        loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1),
        parts=dict(type="PartBranches", embed_kernel=1, discovery=dict(type="EvidenceDiscovery"), **transformer),
    ),
)
del transformer
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"backbone": dict(lr_mult=0.01)}))
