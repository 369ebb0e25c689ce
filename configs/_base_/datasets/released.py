# The erasing and resampling of the authors' code.
_base_ = "photos.py"

# They write (0.4914, 0.4822, 0.4465) into the normalised image, which is this colour as blue, green and red.
_base_.train_dataloader.dataset.pipeline[1].update(
    erase_colour=(129, 144, 152), erase_aspect="uniform", interpolation="bicubic"
)
