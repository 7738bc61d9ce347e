"""What would have happened, and what did: the backtest, the simulator and the report."""
