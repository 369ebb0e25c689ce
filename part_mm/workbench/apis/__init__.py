"""One typed function for each command. Each imports torch only when it is called, so that `--help` is quick."""
