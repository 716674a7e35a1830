import itertools

import pytest
from made_traces import TraceMaker

from sgxtune.analyzer.analysis import analyze
from sgxtune.platforms import BUILT_IN


@pytest.fixture
def new_trace(tmp_path):
    numbers = itertools.count()
    return lambda **entries: TraceMaker(tmp_path / f"trace{next(numbers)}", **entries)


@pytest.fixture
def analyzed():
    def run(maker, **options):
        analysis = analyze([maker.write()], BUILT_IN["xeon-e-2186g"], **options)
        return analysis, {call.name: call for call in analysis.calls}

    return run
