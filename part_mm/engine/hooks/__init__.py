"""What we add to MMPretrain's runner. Importing this package registers it all."""

from ...workbench.hooks import margins, teacher  # noqa: F401
from . import checkpoint, guard, logged_values, model_file, parts, refit, reseed, speed, visualization  # noqa: F401
