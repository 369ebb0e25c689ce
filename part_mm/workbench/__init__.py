"""Everything for people with their own photographs. The method and the plugin work without this folder."""

# What the plugin may ask for by name, through `utils/extensions.py`. The first are the package's own names.
EXTENSIONS = {
    "part_mm.Classifier": "apis.classifier:Classifier",
    "part_mm.demo": "apis.demo:demo",
    "part_mm.check": "apis.fitting:check",
    "part_mm.fit": "apis.fitting:fit",
    "part_mm.compare": "apis.pages:compare",
    "part_mm.explain": "apis.pages:explain",
    "part_mm.guide": "apis.pages:guide",
    "part_mm.report": "apis.pages:report",
    "part_mm.embed": "apis.prediction:embed",
    "part_mm.find_parts": "apis.prediction:find_parts",
    "part_mm.predict": "apis.prediction:predict",
    "part_mm.export": "apis.shipping:export",
    "part_mm.load_model": "apis.shipping:load_model",
    "part_mm.serve": "apis.shipping:serve",
    "iter_predictions": "apis.prediction:iter_predictions",
    "save_predictions": "apis.prediction:save_predictions",
    "commands": "commands:COMMANDS",
    "add_memory": "hooks.remembering:add_memory",
    "default_recipe": "default_recipe:default_recipe",
    "fit_to_data": "default_recipe:fit_to_data",
    "hooks": "hooks:HOOKS_OF_A_RUN",
    "find_bursts": "recognizers.scenes:find_bursts",
    "read_any_layout": "readers.any_layout:read_any_layout",
    "recognizer_for": "recognizers.loading:recognizer_for",
}
