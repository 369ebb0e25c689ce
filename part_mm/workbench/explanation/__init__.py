"""Why a model chose one class over another: evidence, activation maps and the field guide."""
