_base_ = "photos.py"

train_dataloader = dict(dataset=dict(benchmark="aircraft", data_root="data/fgvc-aircraft-2013b"))
val_dataloader = train_dataloader
test_dataloader = train_dataloader
