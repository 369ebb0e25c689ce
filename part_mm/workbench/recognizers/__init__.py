"""One interface over the models of `train` and of `fit`, with their loading, features and parts."""
