"""Boxes from the files of detectors and labelling tools."""
