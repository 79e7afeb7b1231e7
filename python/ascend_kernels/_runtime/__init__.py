"""Where a plan runs: on the host, under the simulator or on an NPU."""
