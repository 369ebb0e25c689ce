#!/usr/bin/env bash
# For several nodes, set NNODES, NODE_RANK, MASTER_ADDR and PORT.
if [[ ! ${3:-} =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 CONFIG CHECKPOINT PROCESSES [flags of tools/test.py]" >&2
  exit 2
fi
exec bash "$(dirname "$0")/dist_run.sh" test.py "$3" "$1" "$2" "${@:4}"
