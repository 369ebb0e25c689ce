"""The figures of the error report."""
