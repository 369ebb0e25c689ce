"""Which columns of a taxonomy are ranks."""

from pathlib import Path

import pytest

from part_mm.workbench.prediction.taxonomy import read_taxonomy

EBIRD = """\
TAXON_ORDER,CATEGORY,SPECIES_CODE,TAXON_CONCEPT_ID,PRIMARY_COM_NAME,SCI_NAME,ORDER,FAMILY,SPECIES_GROUP,REPORT_AS
2,species,ostric2,,Common Ostrich,Struthio camelus,Struthioniformes,Struthionidae (Ostriches),Ostriches,
545,species,mallar3,,Mallard,Anas platyrhynchos,Anseriformes,"Anatidae (Ducks, Geese)",,
549,domestic,mallar2,,Mallard (Domestic type),Anas platyrhynchos (Domestic),Anseriformes,"Anatidae (Ducks, Geese)",,mallar3
700,spuh,duck1,,duck sp.,Anatidae sp.,Anseriformes,"Anatidae (Ducks, Geese)",,
20900,species,bluja,,Blue Jay,Cyanocitta cristata,Passeriformes,Corvidae (Crows),Corvids,
21200,species,fiscro,,Fish Crow,Corvus ossifragus,Passeriformes,Corvidae (Crows),,
24000,species,houwre,,House Wren,Troglodytes aedon,Passeriformes,Troglodytidae (Wrens),Wrens,
"""  # noqa: E501


@pytest.mark.parametrize("order", ["ORDER", "ORDER1"])
def test_ebirds_taxonomy_as_it_is_published(order, capsys):
    Path("ebird.csv").write_text(EBIRD.replace(",ORDER,", f",{order},"), "utf-8-sig")
    taxonomy = read_taxonomy("ebird.csv", ["Mallard", "001.Blue_Jay", "Fish Crow", "House Wren"])
    assert (taxonomy.class_rank, taxonomy.ranks) == ("species", ["family", "order"])
    assert taxonomy.taxa["Mallard"] == ["Anatidae (Ducks, Geese)", "Anseriformes"]
    assert taxonomy.other_names["SCI_NAME"]["001.Blue_Jay"] == "Cyanocitta cristata"
    assert "not used: 'TAXON_ORDER', 'CATEGORY', 'TAXON_CONCEPT_ID', 'SPECIES_GROUP'" in capsys.readouterr().err


def test_a_column_of_ones_own_is_a_rank_if_it_nests_and_names_things(capsys):
    Path("t.csv").write_text(
        "product,brand,category,colour,price,shelf_id\n"
        "a,Arla,dairy,red,2,s1\nb,Arla,dairy,blue,2,s1\nc,Valio,dairy,red,3,s2\nd,Oatly,vegan,blue,4,s3\n"
    )
    assert read_taxonomy("t.csv", list("abcd")).ranks == ["brand", "category"]
    assert "not used: 'colour', 'price', 'shelf_id'" in capsys.readouterr().err


def test_no_name_is_taken_for_a_total_or_a_kind_of_row():
    Path("t.csv").write_text("model,drive\nTotal,Hybrid\nPrius,Hybrid\nLeaf,Electric\n")
    assert read_taxonomy("t.csv", ["Total", "Prius", "Leaf"]).taxa["Total"] == ["Hybrid"]
