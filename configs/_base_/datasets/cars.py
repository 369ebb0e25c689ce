_base_ = "photos.py"

train_dataloader = dict(dataset=dict(benchmark="cars", data_root="data/stanford_cars"))
val_dataloader = train_dataloader
test_dataloader = train_dataloader
