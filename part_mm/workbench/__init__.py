"""Everything for people with their own photographs. The method and the plugin work without this folder."""

# What the plugin may ask for by name, through `utils/extensions.py`.
EXTENSIONS = {
    "find_bursts": "recognizers.scenes:find_bursts",
    "read_any_layout": "readers.any_layout:read_any_layout",
    "recognizer_for": "recognizers.loading:recognizer_for",
}
