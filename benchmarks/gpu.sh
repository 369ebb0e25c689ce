#!/usr/bin/env bash
# What needs a GPU: gpu.sh DATA_ROOT [WEIGHTS]. Without a network, pass a file of ResNet-50's V1 weights.
#   JOB=checks    (the default) every GPU path, and speed. CHECKS picks some by name.
#   JOB=controls  PART against its controls, with MINUTES of training in all (default: 15).
#   JOB=cars      benchmarks/cars.py: the short recipe's arms, each at its best learning rate, on three seeds.
# An invocation ends within nine minutes. If it exits with 3, the same command goes on from what $STATE holds.
# Results go to $OUT. DEVICE=cpu rehearses it. FLAGS and SPEED_FLAGS, such as "--size 32", then make the runs and the
# timing smaller, and PATIENCE multiplies each time limit.
set -uo pipefail
data=$(realpath "${1:?usage: $0 DATA_ROOT [hf://REPO|FILE|none]}")
weights=${2:-hf://timm/resnet50.tv_in1k}
[[ -f $weights ]] && weights=$(realpath "$weights")
out=$(realpath -m "${OUT:-work_dirs/gpu}") state=$(realpath -m "${STATE:-work_dirs/gpu_state}")
cd "$(dirname "$0")/.."
[[ -z ${PYTHON:-} && -x .venv/bin/python ]] && PYTHON=.venv/bin/python
export PYTHON=${PYTHON:-python} PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PART_MM_TEST_GPU=1
device=${DEVICE:-cuda} gpus=2 patience=${PATIENCE:-1}
limit=$((510 * patience)) # seconds, which leaves some for stopping
if [[ $device == cuda ]]; then
  gpus=$("$PYTHON" -c 'import torch; print(min(2, torch.cuda.device_count()))')
  ((gpus > 0)) || { echo "error: torch finds no GPU." >&2; exit 1; }
else
  export CUDA_VISIBLE_DEVICES=
fi
mkdir -p "$out"
read -ra smaller <<<"${FLAGS:-}"
any=(--data-root "$data" --device "$device" "${smaller[@]}")

case ${JOB:-checks} in
  checks) ;;
  controls)
    exec "$PYTHON" benchmarks/controls.py "${any[@]}" --pretrained "$weights" --minutes "${MINUTES:-15}" \
      --seconds $((limit - SECONDS)) --state "$state" --out "$out"
    ;;
  cars)
    mkdir -p "$state"
    cars=("$PYTHON" benchmarks/cars.py "$data" --device "$device" --pretrained "$weights" "${smaller[@]}"
      --results "$state/cars.jsonl" --work-dir "$state/cars")
    timeout -k 10 $((limit - SECONDS - 20)) "${cars[@]}" --runs all >>"$out/cars.log"
    status=$?
    cp "$state/cars.jsonl" "$out" 2>/dev/null
    "${cars[@]}" --runs 0 | tee "$out/cars.md"
    ((status == 124)) || exit "$status"
    echo "Unfinished. The same command goes on from the last checkpoint."
    exit 3
    ;;
  *) echo "error: JOB is checks, controls or cars, not $JOB." >&2; exit 1 ;;
esac

names=(tests nccl resume float16 default explain demo speed export fit compile)
for name in ${CHECKS:-}; do
  [[ " ${names[*]} " == *" $name "* ]] || { echo "error: $name is none of the checks: ${names[*]}." >&2; exit 1; }
done
runs=$state/checks_$(echo "${any[*]} $weights ${CHECKS:-}" | cksum | cut -d ' ' -f 1)
mkdir -p "$runs"
touch "$runs/checks.txt"
export PART_MM_CACHE=$runs/cache
export PART_MM_SCENES=${PART_MM_SCENES:-none} # The machine may have no network, and these data hold no bursts.

unfinished=0
is_due() { ! ((unfinished)) && [[ " ${CHECKS:-$1} " == *" $1 "* ]] && ! grep -q "^$1:" "$runs/checks.txt"; }
record() { echo "$1" | tee -a "$runs/checks.txt"; }
skip() { ! is_due "$1" || record "$1: skipped, since $2."; }
processes_that_ran() { # by the run's own output
  local over backend=NCCL
  [[ $device == cuda ]] || backend="Gloo, not NCCL"
  over=$(grep -o -m 1 'over [0-9]* processes' "$runs/nccl.txt")
  if [[ $over ]]; then
    echo " $over ($backend)"
  else
    echo " with 1 process, so SyncBN and the exchange of gradients are UNTESTED"
  fi
}
check() { # NAME SECONDS COMMAND...
  is_due "$1" || return 0
  ((SECONDS + $2 * patience <= limit)) || { unfinished=1; return 0; }
  [[ $1 == resume ]] || rm -rf "${runs:?}/$1" # what an interruption left
  echo "== $1" >>"$runs/checks.log"
  if timeout -k 10 $(($2 * patience)) "${@:3}" >"$runs/$1.txt" 2>>"$runs/checks.log"; then
    record "$1: passed$([[ $1 != nccl ]] || processes_that_ran). $(tail -n 1 "$runs/$1.txt" | grep '[a-z]')"
  else
    record "$1: FAILED with status $?"
  fi
  cat "$runs/$1.txt" >>"$runs/checks.log"
}
part_mm=("$PYTHON" -m part_mm)
paper=(part_r50_cub "${any[@]}" --pretrained "$weights")
own=("${any[@]}")
[[ $weights == hf://* ]] || own=(own_photos "${any[@]}" --pretrained none)
photograph=$(find "$data" -iname '*.jpg' -print -quit -o -iname '*.png' -print -quit)
mapfile -t with_cuda_cases < <(grep -rl --include='test_*.py' '"device", DEVICES' tests)

check tests 90 "$PYTHON" -m pytest -q -k "$device" "${with_cuda_cases[@]}"
check nccl 90 bash tools/dist_train.sh "${paper[0]}" "$gpus" "${paper[@]:1}" --epochs 1 --work-dir "$runs/nccl"
check resume 90 "${part_mm[@]}" train "${paper[@]}" --epochs 2 --resume --work-dir "$runs/nccl"
check float16 90 "${part_mm[@]}" train "${paper[@]}" --epochs 1 --dtype float16 --work-dir "$runs/float16"
check default 120 "${part_mm[@]}" train "${own[@]}" --epochs 1 --low-memory --work-dir "$runs/default"
check explain 60 "${part_mm[@]}" explain "$runs/default/model.pth" "$photograph" --panels --device "$device" --out "$runs/explain"
check demo 120 "${part_mm[@]}" demo --work-dir "$runs/demo"
read -ra timing <<<"${SPEED_FLAGS:-}"
check speed 230 "$PYTHON" benchmarks/speed.py --data-root "$data" --pretrained "$weights" --rounds 3 --json "${timing[@]}"
"$PYTHON" -c 'import onnxruntime, onnxscript' 2>/dev/null || skip export "the export extra is not installed"
check export 90 "${part_mm[@]}" export "$runs/default/model.pth" "$runs/export/model.onnx"
[[ $weights == hf://* ]] || skip fit "its backbones need a network"
check fit 120 "${part_mm[@]}" fit "$data" --device "$device" --work-dir "$runs/fit"
check compile 300 "${part_mm[@]}" train "${paper[@]}" --epochs 1 --compile --low-memory --work-dir "$runs/compile"

cp "$runs"/checks.{txt,log} "$out" 2>/dev/null
[[ -s $runs/speed.txt ]] && cp "$runs/speed.txt" "$out/speed.json"
find "$runs/explain" -name '*.explained.png' -exec cp {} "$out/explained.png" \; 2>/dev/null
echo "Figures and logs are in $out"
if ((unfinished)); then
  echo "Unfinished. The same command goes on with the other checks."
  exit 3
fi
! grep -q FAILED "$runs/checks.txt"
failed=$?
rm -rf "$runs" # so that the next invocation checks afresh
exit "$failed"
