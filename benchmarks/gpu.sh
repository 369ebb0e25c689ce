#!/usr/bin/env bash
# Every GPU check and timing: gpu.sh DATA_ROOT [WEIGHTS]. Results go to $OUT (default: work_dirs/gpu).
# A few hundred photographs are enough. Without a network, pass a ResNet-50 file, or none.
set -uo pipefail
data=$(realpath "${1:?usage: $0 DATA_ROOT [hf://REPO|FILE|none]}")
weights=${2:-hf://timm/resnet50.a1_in1k}
[[ -f $weights ]] && weights=$(realpath "$weights")
out=$(realpath -m "${OUT:-work_dirs/gpu}")
cd "$(dirname "$0")/.."
[[ -z ${PYTHON:-} && -x .venv/bin/python ]] && PYTHON=.venv/bin/python
export PYTHON=${PYTHON:-python} PYTHONPATH=$PWD
gpus=$("$PYTHON" -c 'import torch; print(min(2, torch.cuda.device_count()))')
((gpus > 0)) || { echo "error: torch finds no GPU." >&2; exit 1; }
mkdir -p "$out"
runs=$(mktemp -d)
trap 'rm -rf "$runs"' EXIT

failed=0
check() { # NAME SECONDS COMMAND...; the limits add up to under ten minutes
  if timeout "$2" "${@:3}" >"$out/$1.txt" 2>"$out/$1.err"; then echo "$1: passed"; else echo "$1: FAILED"; failed=1; fi
}
train=(--data-root "$data" --pretrained "$weights")
check tests 70 "$PYTHON" -m pytest -q -k cuda
check nccl 60 bash tools/dist_train.sh part_r50_cub "$gpus" "${train[@]}" --epochs 1 --work-dir "$runs/nccl"
check accuracy 60 "$PYTHON" tools/train.py part_r50_cub_quick "${train[@]}" --work-dir "$runs/quick"
check speed 230 "$PYTHON" benchmarks/speed.py "${train[@]}" --rounds 3 --json
check compile 165 "$PYTHON" tools/train.py part_r50_cub "${train[@]}" --epochs 3 --compile --work-dir "$runs/compile"
tail -n 1 "$out/accuracy.txt"
echo "Figures and logs are in $out"
exit "$failed"
