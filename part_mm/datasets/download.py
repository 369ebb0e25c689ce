"""Fetches a benchmark's official archive. A broken download goes on, and the result appears whole or not at all."""

import http.client
import shutil
import tarfile
import urllib.request
import zlib
from pathlib import Path
from typing import NamedTuple

from torchvision.datasets.utils import calculate_md5
from tqdm import tqdm

from ..utils.errors import PartError


class Archive(NamedTuple):
    url: str
    folder: str  # the one in the archive that holds the data set
    md5: str | None


ARCHIVES = {
    "cub": Archive(
        "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
        "CUB_200_2011",
        "97eceeb196236b17998738112f37df78",
    ),
    "aircraft": Archive(
        "https://www.robots.ox.ac.uk/~vgg/data/fgvc-aircraft/archives/fgvc-aircraft-2013b.tar.gz",
        "fgvc-aircraft-2013b",
        "d4acdd33327262359767eeaa97a4f732",
    ),
}


def download(archive: Archive, parent: Path) -> Path:
    """Leave the data set in `parent`, and return its folder."""
    target = parent / archive.folder
    if target.is_dir() and any(target.iterdir()):
        print(f"{target} exists, and is left as it is. `part-mm check` tells whether it is complete.")
        return target
    fetched, scratch = parent / f".{archive.folder}.download", parent / f".{archive.folder}.partial"
    parent.mkdir(parents=True, exist_ok=True)
    _fetch(archive.url, fetched)
    shutil.rmtree(scratch, ignore_errors=True)  # what a killed extraction left
    try:
        if archive.md5 not in (None, digest := calculate_md5(fetched)):
            raise PartError(f"The download from {archive.url} has MD5 {digest}, not {archive.md5}. Try again.")
        _extract(fetched, scratch, archive.url)
        if not (scratch / archive.folder).is_dir():
            raise PartError(f"The archive from {archive.url} has no folder {archive.folder}.")
        (scratch / archive.folder).replace(target)
    except PartError:  # The archive is at fault. After a full disk or Ctrl-C, it is kept.
        fetched.unlink()
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    fetched.unlink()
    return target


def _fetch(url: str, path: Path) -> None:
    """Whatever `path` still lacks."""
    held = path.stat().st_size if path.exists() else 0
    try:
        request = urllib.request.Request(url, headers={"User-Agent": "part_mm", "Range": f"bytes={held}-"})
        with urllib.request.urlopen(request, timeout=60) as response:
            goes_on = response.status == http.HTTPStatus.PARTIAL_CONTENT  # A server may send it all again.
            with path.open("ab" if goes_on else "wb") as file:
                length = int(response.headers.get("Content-Length", 0))
                total = length and file.tell() + length
                with tqdm(None, "Downloading", total or None, unit="B", unit_scale=True, initial=file.tell()) as bar:
                    while chunk := response.read(2**20):
                        bar.update(file.write(chunk))
                if file.tell() < total:
                    raise OSError(f"the connection closed after {file.tell():,} of {total:,} bytes")
    except (OSError, ValueError, http.client.HTTPException) as error:
        if held and getattr(error, "code", None) == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # It is whole already.
        advice = "The same command goes on from there" if path.exists() else "Try again"
        raise PartError(f"Cannot download {url}: {error}. {advice}, or pass a mirror as --url.") from error


def _extract(path: Path, folder: Path, url: str) -> None:
    try:
        with tarfile.open(path) as tar:
            # Plain files within the folder, and nothing else. tarfile's own `filter=` needs Python 3.11.4.
            for member in tqdm(tar, "Extracting", unit=" files"):
                target = (folder / member.name).resolve()
                if not target.is_relative_to(folder.resolve()) or not (member.isfile() or member.isdir()):
                    raise tarfile.TarError(f"{member.name} is not a plain file within the archive's folder")
                if (content := tar.extractfile(member)) is not None:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise PartError(f"The archive from {url} is damaged or unsafe: {str(error).splitlines()[0]}") from error
