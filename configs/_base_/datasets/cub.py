_base_ = "photos.py"

train_dataloader = dict(dataset=dict(benchmark="cub", data_root="data/CUB_200_2011"))
val_dataloader = train_dataloader
test_dataloader = train_dataloader
