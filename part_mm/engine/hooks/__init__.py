"""What we add to MMPretrain's runner. Importing this package registers it all."""

from . import checkpoint, guard, logged_values, model_file, parts, refit, reseed, speed, visualization  # noqa: F401
