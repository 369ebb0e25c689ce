"""What a run starts from: data and configs."""

from pathlib import Path
from typing import Literal

from ..utils.errors import PartError
from ..utils.files import shipped_configs, write_text


def config(name: str | Path | None = None, out: str | Path | None = None) -> str:
    """List the shipped configs, or give one as a standalone text.

    Args:
        name: A shipped name or a file.
        out: A file to write it to.
    """
    if name is None:
        if out:
            raise PartError("Name the config to write, as in: part-mm config part_r50_cub -o my_config.py")
        return "\n".join(shipped_configs())
    from ..engine.settings import load_config

    text = load_config(name).pretty_text
    if out is not None:
        if Path(out).exists():
            raise PartError(f"{out} exists. Choose another name, or remove it.")
        write_text(Path(out), text)
    return text


def download(name: Literal["cub", "aircraft"], folder: str | Path = "data", url: str | None = None) -> Path:
    """Download a benchmark from its makers.

    Args:
        name: Stanford Cars has no official link any more.
        folder: The benchmark's own folder is made in this one.
        url: A mirror of the same archive.
    """
    from ..datasets import download as archives

    if name not in archives.ARCHIVES:
        raise PartError(f"{name!r} is not one of {', '.join(archives.ARCHIVES)}.")
    archive = archives.ARCHIVES[name]
    return archives.download(archive._replace(url=url or archive.url), Path(folder))
