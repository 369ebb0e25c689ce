"""Export a model to ONNX, with its class names, preprocessing and temperature."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="a model.pth")
    parser.add_argument("out", metavar="OUT.onnx")


def run(arguments: argparse.Namespace) -> None:
    from ..apis.export import export

    print(f"{arguments.out}  logits within {export(arguments.checkpoint, arguments.out):.1e} of torch's")
