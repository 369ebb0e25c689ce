"""The method in plain torch: discovery, position encodings and the relation transformer."""
