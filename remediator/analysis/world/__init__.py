"""A fleet and its controller in memory. The property tests, the backtest and the simulator all run in it."""
