format_version = 1
custom_imports = dict(imports=["part_mm"])
default_scope = "mmpretrain"

default_hooks = dict(
    runtime_info=dict(type="DeferredRuntimeInfoHook"),
    timer=dict(type="IterTimerHook"),
    logger=dict(type="LoggerHook", interval=20),
    param_scheduler=dict(type="ParamSchedulerHook"),
    checkpoint=dict(type="SafeCheckpointHook", interval=1, max_keep_ckpts=2),
    sampler_seed=dict(type="DistSamplerSeedHook"),
    visualization=dict(type="VisualizationHook", enable=False),
    reseed=dict(type="ReseedHook"),
    guard=dict(type="GuardHook"),
    speed=dict(type="SpeedHook"),
    model_file=dict(type="ModelFileHook"),
    part_statistics=dict(type="PartStatisticsHook"),
    part_pictures=dict(type="PartPictureHook"),
)

env_cfg = dict(
    cudnn_benchmark=True,
    mp_cfg=dict(opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
)
sync_bn = "torch"  # only with several processes

# Add dict(type="TensorboardVisBackend") for curves and part pictures in TensorBoard.
visualizer = dict(type="UniversalVisualizer", vis_backends=[dict(type="LocalVisBackend")])
log_level = "INFO"
load_from = None
resume = False
randomness = dict(seed=0, deterministic=False)
