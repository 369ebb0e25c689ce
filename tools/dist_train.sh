#!/usr/bin/env bash
# For several nodes, set NNODES, NODE_RANK, MASTER_ADDR and PORT.
if [[ ! ${2:-} =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 CONFIG PROCESSES [flags of tools/train.py]" >&2
  exit 2
fi
exec bash "$(dirname "$0")/dist_run.sh" train.py "$2" "$1" "${@:3}"
