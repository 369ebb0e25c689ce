"""What a model from `fit` remembers of its photographs."""

from dataclasses import dataclass, field


@dataclass
class FitRecord:
    """Each list has an entry for each photograph: first the training ones, in the order of the head's gallery."""

    paths: list[str]  # from the data root
    digests: list[str]
    splits: list[str]
    labels: list[int]
    predicted: list[int]  # by a classifier that saw neither it nor its group. -1: it could not be evaluated
    scores: list[float]  # of that prediction
    rivals: list[int]  # its best class other than the label
    margins: list[float]  # the label's logit less the rival's
    groups: list[int]  # for each training photograph
    penalty: float  # the shrinkage of the leading backbone. In older files, the penalty of a ridge regression
    blend: dict[str, float]  # each backbone's weight
    # The few classes that scored most, best first, for adding up the scores of a genus. Format 3 has none.
    best_classes: list[list[int]] = field(default_factory=list)
    best_scores: list[list[float]] = field(default_factory=list)

    def training_rows(self) -> range:
        return range(len(self.groups))

    def learned_labels(self) -> set[int]:
        """Of the classes that have a training photograph."""
        return {self.labels[row] for row in self.training_rows()}

    def held_out_split(self) -> str | None:
        """The one whose score leads, if there is one."""
        return next((split for split in ("test", "val") if split in self.splits), None)
