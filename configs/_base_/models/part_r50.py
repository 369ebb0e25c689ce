model = dict(
    type="ImageClassifier",
    init_cfg=dict(type="PARTPretrained", checkpoint="hf://timm/resnet50.tv_in1k"),
    backbone=dict(type="PARTResNet", depth=50),
    neck=dict(type="RelationNeck", num_layers=3, num_heads=4, position="relative"),
    head=dict(
        type="PARTHead",
        num_classes=200,
        loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1),
        part_weight=0.1,
        parts=dict(
            type="PartBranches",
            position="relative",
            discovery=dict(type="PartDiscovery", num_parts=4, num_candidates=64),
        ),
    ),
)

# The weights' normalisation: ImageNet's, for RGB from 0 to 255.
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)
