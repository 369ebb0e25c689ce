"""Workarounds for the host stack. Each names the upstream fault and version."""
