"""The published protocol for parts, at several K.

The figures are those of `part-mm fit DIR --backbone dinov2-small --parts K`, then `part-mm test --part-metrics`.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import part_mm
from part_mm.datasets.layouts import read_catalog
from part_mm.engine.part_scoring import REGRESSED_ON, score_parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_root", type=Path, help="in CUB's layout, with keypoints")
    parser.add_argument("--parts", nargs="+", type=int, default=[4, 8, 16], metavar="K")
    parser.add_argument("--regressed-on", type=int, default=REGRESSED_ON, metavar="N", help="training photographs")
    args = parser.parse_args()
    catalog = read_catalog(args.data_root)
    print("| K | NMI | ARI | Keypoint error |")
    for num_parts in args.parts:
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            result = part_mm.fit(args.data_root, scratch, backbone="dinov2-small", parts=num_parts)
            model = part_mm.load_model(result.checkpoint, with_parts=True)
        figures = score_parts(model, catalog, "test", args.regressed_on)
        cells = [f"{figures[f'parts/{name}']:.1f} |" for name in ("nmi", "ari", "keypoint_error")]
        print(f"| {num_parts} |", *cells, flush=True)


if __name__ == "__main__":
    main()
