"""From the files that people save to rows of cells."""
