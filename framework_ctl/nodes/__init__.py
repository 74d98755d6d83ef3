"""What every sync function shares: plans, and the lifecycle of one attempt. No I/O."""
