"""The compiled part of the step monitor: everything that runs per event or per quiet minute."""
