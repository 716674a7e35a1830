"""A trace's calls in other tools' formats. Each `write` streams, and returns how many it wrote."""
