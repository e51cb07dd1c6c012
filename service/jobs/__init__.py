"""Work in the background: patches, webhook deliveries, and watching rollouts."""
