"""What the NodeRepair records say about a period."""
