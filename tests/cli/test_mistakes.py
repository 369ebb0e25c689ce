import sys

import pytest

from tests.helpers import run, write_photos


def test_help_does_not_import_torch():
    code = "import sys, runpy; sys.modules['torch'] = None; runpy.run_module('part_mm', run_name='__main__')"
    assert "predict" in run(sys.executable, "-c", code, "--help")


def test_names_that_the_terminal_cannot_show(tmp_path):
    write_photos(tmp_path / "cars", ["Škoda/0.jpg", "Audi/0.jpg"])
    assert "koda" in run(sys.executable, "-m", "part_mm", "check", "cars", PYTHONIOENCODING="ascii")


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("train part_r50_cub", "data/CUB_200_2011: `part-mm download cub`"),
        ("train", "Pass --data-root DIR"),
        ("train part_r50_cubs", "`part-mm config` lists"),
        ("train broken.py", "Cannot read the config broken.py"),
        ("train --data-root one", "at least two"),
        ("train demo --data-root {birds} --epochs 0", "at least 1"),
        ("train demo --data-root {birds} --size 5000", "32 to 1024"),
        ("train demo --data-root {birds} --holdout 1.5", "hold-out"),
        ("train demo --data-root {birds} --seed -1", "--seed"),
        ("train part_r50_cub --data-root {birds} --batch-size 10", "The nearest that does is 8"),
        ("train demo --data-root {birds} --pretrained absent.pth", "--pretrained"),
        ("train demo --data-root {birds} --pretrained broken.pth", "--pretrained"),
        ("train demo --data-root {birds} --resume absent.pth", "no file absent.pth"),
        ("train demo --data-root {birds} --resume broken.pth", "Cannot read broken.pth"),
        ("train demo --data-root {birds} --cfg-options model.neck.position=polar", "is not one of relative"),
        ("train demo --data-root {birds} --cfg-options model.neck.heads=2", "heads"),
        ("train demo --data-root {birds} --cfg-options model.neck.type=Nope", "Nope"),
        ("train demo --data-root {birds} --launcher pytorch", "dist_train.sh"),
        ("test {model} demo", "The config comes first"),
        ("test part_r50_cub {model} --data-root {birds}", "do not fit"),
        ("predict broken.pth one", "Cannot read broken.pth"),
        ("predict {model} one --out x.xlsx", ".csv or .json"),
        ("predict {model} one --threshold 80", "from 0 to 1"),
        ("predict {model} one --device gpu7", "not available"),
        ("report {model} --data-root one --out out", "classes that the model lacks"),
        ("export {model} model.pth", ".onnx"),
        ("convert {model} out.pth", "not a checkpoint of the PART authors"),
        ("check absent", "There is no absent"),
    ],
)
def test_a_mistake_ends_in_one_message(command, said, birds, trained, cli, tmp_path):
    write_photos(tmp_path / "one", ["a/0.jpg", "a/1.jpg"])
    for name in "broken.py", "broken.pth":
        (tmp_path / name).write_text("model = (")
    words = [word.format(birds=birds, model=trained.checkpoint) for word in command.split()]
    assert said in cli(*words, code=1).split("error: ", 1)[1]
