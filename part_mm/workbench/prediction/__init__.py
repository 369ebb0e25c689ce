"""From photographs to answers, and the files that hold them."""
