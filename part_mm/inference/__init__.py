"""The `Recognizer`, and what is done with one: predict, explain, guide, report and export."""
