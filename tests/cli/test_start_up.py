"""A command's flags are its function's arguments, and its help needs no torch."""

import inspect
import pydoc
import re
import sys

import pytest

import part_mm
from part_mm.cli import main
from part_mm.cli.commands import all_commands
from part_mm.utils.options import help_of_arguments
from tests.helpers import run

COMMANDS = all_commands()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_a_typed_function_whose_arguments_help_shows(name):
    assert name in dir(part_mm)
    for function in getattr(part_mm, name), COMMANDS[name].function:
        signature = inspect.signature(function)
        assert signature.return_annotation is not signature.empty
        assert help_of_arguments(function).keys() == signature.parameters.keys()
        for each in signature.parameters.values():
            assert each.annotation is not each.empty
            assert each.kind is not each.VAR_KEYWORD
            assert f"{each.name}: " in pydoc.render_doc(function)


@pytest.mark.parametrize("name", ["train", "test"])
def test_the_flags_on_reading_data_come_last(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    before, group = capsys.readouterr().out.split("how the data are read:")
    assert len(re.findall(r"^  --", group, re.MULTILINE)) == 17
    assert not re.search(r"^  --layout", before, re.MULTILINE)


def test_a_number_format_given_as_precision_is_sent_to_dtype(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--precision", "float16"])
    assert "pass --dtype float16" in capsys.readouterr().err
    with pytest.raises(part_mm.PartError, match="Pass dtype='float16'"):
        part_mm.train(precision="float16")


def test_a_users_module_meets_the_real_libraries(trained, tinted, tmp_path, cli):
    (tmp_path / "mine.py").write_text(
        "import atexit, sys\n"
        "@atexit.register\n"
        "def use():\n"
        "    import torch, torch.distributed.optim, torchvision\n"
        "    print(torchvision.ops.roi_align(torch.ones(1, 1, 4, 4), [torch.tensor([[0.0, 0, 2, 2]])], 1).item())\n"
    )
    arguments = ["predict", trained.checkpoint, min(tinted.glob("test/red/*"))]
    assert run(sys.executable, "-m", "part_mm", *arguments, "--import", "mine") == cli(*arguments) + "1.0\n"
