import pytest

from part_mm import PartError
from part_mm.datasets.reading import Reading

REMEMBERED = Reading(table="a.csv", label_column="species", encoding="cp1251", decisions="mine.csv")


def test_one_more_flag_keeps_the_others():
    changed = REMEMBERED.changed(dict(group_column="site", encoding="utf-8"))
    assert changed.as_dict() == dict(REMEMBERED.as_dict(), group_column="site", encoding="utf-8")
    assert REMEMBERED.changed(dict(table="a.csv")) == REMEMBERED.changed(None) == REMEMBERED


def test_another_table_forgets_the_first_ones_columns_but_not_the_decisions():
    assert REMEMBERED.changed(dict(table="b.csv")).as_dict() == dict(table="b.csv", decisions="mine.csv")


def test_a_misspelt_field_is_named():
    with pytest.raises(PartError, match="'label_colum' is not a way to read"):
        REMEMBERED.changed(dict(label_colum="species"))
