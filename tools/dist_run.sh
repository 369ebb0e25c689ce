#!/usr/bin/env bash
# Shared by dist_train.sh and dist_test.sh: dist_run.sh SCRIPT PROCESSES [ARGUMENTS...]
set -euo pipefail
tools=$(dirname "$0")
script=$1 processes=$2
shift 2

# $PYTHON, else an active environment's, else the checkout's own.
if [[ -z ${PYTHON:-} ]]; then
  PYTHON=python
  [[ -z ${VIRTUAL_ENV:-}${CONDA_PREFIX:-} && -x $tools/../.venv/bin/python ]] && PYTHON=$tools/../.venv/bin/python
fi

exec "$PYTHON" -m torch.distributed.run \
  --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" \
  --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
  --nproc_per_node="$processes" -- "$tools/$script" "$@" --launcher pytorch
