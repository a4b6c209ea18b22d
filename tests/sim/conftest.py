# SPDX-License-Identifier: GPL-2.0-or-later
import pytest

from sim.scenario import run_scenario
from support import TOPOLOGIES


@pytest.fixture
def simulate():
    """Runs a scenario. Its topology is an hwloc synthetic description, or the name of a real machine's file.

    Without `trials`, every proposal is kept, which tests the search and the guard by themselves."""

    def run(topology, trials=False, settings=(), **scenario):
        if topology.endswith(".xml"):
            if not (TOPOLOGIES / topology).exists():
                pytest.skip(f"{TOPOLOGIES / topology} is absent: set PLBD_TOPOLOGIES")
            topology = str(TOPOLOGIES / topology)
        return run_scenario(topology=topology, settings=[f"balancer.trials={trials}", *settings], **scenario)

    return run
