"""The docs' examples run, and their links lead somewhere."""

import pkgutil
import re
import sys
from pathlib import Path

import pytest
import torch
from mmpretrain.registry import MODELS

import part_mm
from part_mm.cli import make_parser
from part_mm.cli.commands import all_commands
from part_mm.engine.settings import load_config
from tests.helpers import ROOT, quick_train, run, weights, write_photos

NO_CHECKPOINTS = {"default_hooks.checkpoint": None}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_OF_OTHER_PROGRAMS = {"--no-deps", "--no-index", "--find-links", "--wheel-dir", "--shm-size"}


def write_examples():
    for block in re.findall(r"```python\n(# \w+\.py.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL):
        Path(re.match(r"# (\w+\.py)", block)[1]).write_text(block)


def test_the_example_backbone_trains(birds, tmp_path):
    write_examples()
    outcome = quick_train(
        birds, tmp_path / "run", "regnet.py", epochs=1, size=64, pretrained="none", cfg_options=NO_CHECKPOINTS
    )
    printed = run(sys.executable, "-m", "part_mm", "predict", outcome.checkpoint, min(birds.glob("test/*/*")))
    assert [line.split(",")[0] for line in printed.splitlines()] == [
        "path",
        str(min(birds.glob("test/*/*"))),
    ]  # and no log


def test_the_example_discovery_learns_parts_that_do_not_fill_the_image(tinted, tmp_path):
    write_examples()
    discovery = dict(_delete_=True, type="ConvDiscovery")
    Path("both.py").write_text(
        "_base_ = 'part_mm::demo.py'\ncustom_imports = dict(imports=['part_mm', 'mine'])\n"
        f"model = dict(head=dict(parts=dict(discovery={discovery})))"
    )
    quick_train(tinted, tmp_path / "run", "both.py", epochs=8, size=48)
    log = next(tmp_path.glob("run/*/*.log")).read_text()
    last = {name: float(re.findall(rf"{name}: ([-\d.]+)", log)[-1]) for name in ("part_area", "part_learned")}
    assert last["part_area"] < 0.5
    assert last["part_learned"] > 0.3
    assert "loss_overlap" in log


def test_the_example_rival_trains_and_tests(birds, tmp_path):
    write_examples()
    small = {"model.backbone": dict(depth=18, stem_channels=8, base_channels=8), "model.head.in_channels": 64 * 64}
    outcome = quick_train(birds, tmp_path / "run", "bilinear_cnn.py", epochs=1, pretrained="none", cfg_options=small)
    assert part_mm.test(outcome.checkpoint).top1 == outcome.top1
    cells = torch.randn(2, 5, 3, 4)
    literal = sum(cell[:, :, None] * cell[:, None] for cell in cells.flatten(2).unbind(2)).flatten(1)
    literal = literal.sign() * literal.abs().sqrt()
    (pooled,) = MODELS.build(dict(type="BilinearPooling"))((cells,))
    torch.testing.assert_close(pooled, literal / literal.norm(dim=1, keepdim=True), atol=1e-3, rtol=0)


def test_the_example_loss_trains_and_its_model_needs_no_module(birds, tmp_path):
    write_examples()
    model = load_config("demo").to_dict()["model"]
    model["head"]["extra_losses"] = dict(center=dict(channels=128))
    Path("small.py").write_text(f"_base_ = 'with_center_loss.py'\nmodel = {model}")
    outcome = quick_train(birds, tmp_path / "run", "small.py", epochs=1)
    assert "loss_center" in next(tmp_path.glob("run/*/*.log")).read_text()
    assert weights("run/epoch_1.pth")["head.extra_losses.center.centers"].any()
    assert part_mm.test(outcome.checkpoint, birds, config="small.py").top1 == outcome.top1

    loss = MODELS.module_dict.pop("CenterLoss")
    try:
        assert part_mm.test(outcome.checkpoint).top1 == outcome.top1
        assert not part_mm.load_model("run/epoch_1.pth", with_parts=True).head.extra_losses
    finally:
        MODELS.module_dict["CenterLoss"] = loss


def test_the_example_reader_reads(tmp_path):
    write_examples()
    (write_photos(tmp_path / "data", ["wren_1.png", "wren_2.png", "blue_jay_1.png"]) / "by_prefix.md").touch()
    script = "import by_prefix, part_mm; print(part_mm.check('data').as_json()['counts'])"
    assert run(sys.executable, "-c", script) == "{'blue_jay': 1, 'wren': 2}\n"


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.is_file(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )


def code_in(page):
    """Each line of its blocks, and each span between backticks."""
    prose, blocks = page.read_text().split("```")[::2], page.read_text().split("```")[1::2]
    lines = [line for block in blocks for line in block.replace("\\\n", "").splitlines()]
    return [" ".join(code.split()) for code in (*lines, *re.findall(r"`([^`]+)`", "".join(prose)))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_flag_file_and_name_that_a_page_shows_exists(page):
    parsers = next(action for action in make_parser(all_commands())._actions if action.dest == "command").choices
    scripts = "".join(path.read_text() for path in (ROOT / "tools/run_table.py", *ROOT.glob("benchmarks/*.py")))
    flags = {name: set(parser._option_string_actions) for name, parser in parsers.items()}
    any_flag = set(re.findall(r'"(--[\w-]+)"', scripts)).union(*flags.values(), _OF_OTHER_PROGRAMS)
    for code in code_in(page):
        command = re.search(r"(?:part-mm |tools/(?:dist_|slurm_)?(?=train|test))(\w+)", code)
        known = flags[command[1]] if command else any_flag
        assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", code)) <= known, code
        for file in re.findall(r"(?<![\w/])(?:tools|benchmarks|configs|tests|part_mm)/[\w/]+\.(?:py|sh)", code):
            assert (ROOT / file).is_file(), code
        for name in re.findall(r"(?<![\w/])part_mm(?:\.\w+)+", code):
            assert pkgutil.resolve_name(name), code
