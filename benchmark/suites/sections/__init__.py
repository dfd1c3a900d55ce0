"""The sections of a suite's report. Each yields blocks, and none where it has no results."""
