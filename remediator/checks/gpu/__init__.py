"""Our own GPU code. It needs only the driver and the standard library, and runs as one process for each GPU."""
